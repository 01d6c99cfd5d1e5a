"""Follows tensors between an attention layer's norms and its rotation, during a trial run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ropecore_hosts.transformers.calls import Call, Part
from ropecore_hosts.transformers.dispatchers import Args, Kwargs

_REARRANGES = {"view", "reshape", "transpose", "permute", "squeeze", "unsqueeze", "flatten"}
_REARRANGES |= {"unflatten", "contiguous", "movedim"}
_KEEPS = {"to", "type_as"}
_ASKS = {"__get__", "__len__", "size", "dim", "stride", "numel", "is_contiguous"}


@dataclass(eq=False)
class Source:
    """The output of a possible norm, or one output of a rotation."""

    shape: torch.Size
    uses: int = 0  # Rearranging it is no use.


class Flow(NamedTuple):
    """Where a tensor's values came from."""

    source: Source
    places: Tensor | None  # each value's flat index in the source, while they are unchanged
    through: str = ""  # or else the first operation that changed them


class NormCall(NamedTuple):
    name: str
    module: nn.Module
    dtype: torch.dtype  # that of its input
    input: Flow | None
    output: Source


class Rotation(NamedTuple):
    call: Call
    inputs: list[Flow | None]
    outputs: list[Source]


@dataclass(eq=False)
class Visit:
    """One call of one module."""

    module: nn.Module
    angles: list[int | str]  # the arguments that held cos and sin
    input: Flow | None
    is_autocast: bool = False
    norms: list[NormCall] = field(default_factory=list)
    rotations: list[Rotation] = field(default_factory=list)
    # By id. The tensor is kept, so that no other can take its id.
    flows: dict[int, tuple[Tensor, Flow]] = field(default_factory=dict)

    def use(self, x: Tensor) -> Flow | None:
        if (known := self.flows.get(id(x))) is None:
            return None
        known[1].source.uses += 1
        return known[1]

    def start(self, x: Tensor, strided_like: Tensor) -> Source:
        # With the strides that it would have if fused, so that a `view` that would fail does.
        places = torch.arange(x.numel(), device="cpu").view(x.shape)
        if all(strided_like.stride()):
            like = torch.empty_strided(
                x.shape, strided_like.stride(), dtype=torch.long, device="cpu"
            )
            places = like.copy_(places)
        self.flows[id(x)] = x, Flow(source := Source(x.shape), places)
        return source


class Tracer(TorchFunctionMode):
    """Its `enter` and `leave` are hooks for every module. `visits` holds those that rotated."""

    def __init__(self) -> None:
        super().__init__()
        self.visits: list[Visit] = []
        self._running: list[Visit] = []

    def enter(self, module: nn.Module, args: Args, kwargs: Kwargs) -> None:
        tensors = list(_tensors((args, kwargs))) if self._running else []
        flows = [self._running[-1].use(x) for x in tensors]
        arguments: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        angles = [key for key, value in arguments.items() if _holds_angles(value)]
        self._running.append(Visit(module, angles, flows[0] if flows else None))

    def leave(self, module: nn.Module, args: Args, kwargs: Kwargs, output: Any) -> None:
        visit = self._running.pop()
        for x in _tensors(output):
            visit.use(x)
        visit.flows.clear()
        if visit.rotations:
            self.visits.append(visit)
        if not self._running or not (parent := self._running[-1]).angles:
            return
        names = [name for name, child in parent.module._modules.items() if child is module]
        if len(names) == 1 and len(args) == 1 and not kwargs and _may_norm(module, args[0], output):
            source = parent.start(output, args[0])
            parent.norms.append(NormCall(names[0], module, args[0].dtype, visit.input, source))

    def rotation(self, call: Call) -> Any:
        visit, tensors = self._running[-1], list(_tensors((call.args, call.kwargs)))
        inputs = [visit.use(x) for x in tensors]
        flows, visit.flows = visit.flows, {}  # The function's own arithmetic is no further use.
        result = call.result()
        visit.flows = flows
        visit.is_autocast = tensors[0].device.type != "meta" and torch.is_autocast_enabled(
            tensors[0].device.type
        )
        outputs = [visit.start(x, x) for x in _tensors(result)]
        visit.rotations.append(Rotation(call, inputs, outputs))
        return result

    def __torch_function__(
        self, function: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if self._running and self._running[-1].flows:
            _follow(self._running[-1], function, args, kwargs or {}, result)
        return result


def _follow(visit: Visit, function: Any, args: Args, kwargs: Kwargs, result: Any) -> None:
    name, outputs = getattr(function, "__name__", "an operator"), list(_tensors(result))
    if name in _ASKS and not outputs:
        return
    flow = visit.flows[id(args[0])][1] if args and id(args[0]) in visit.flows else None
    if flow and flow.places is not None and name in _REARRANGES | _KEEPS:
        try:
            places = flow.places if name in _KEEPS else function(flow.places, *args[1:], **kwargs)
        except RuntimeError:
            pass
        else:
            visit.flows[id(result)] = result, flow._replace(places=places)
            return
    for used in filter(None, [visit.use(x) for x in _tensors((args, kwargs))]):
        changed = Flow(used.source, None, used.through or name.strip("_"))
        visit.flows.update({id(x): (x, changed) for x in outputs})


def _holds_angles(value: object) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(isinstance(part, Part) for part in parts)


def _may_norm(module: nn.Module, x: object, y: object) -> bool:
    """Whether the module keeps its input's shape, and is no projection."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)) or x is y or x.shape != y.shape:
        return False
    return not any(hasattr(part, "in_features") for part in module.modules())


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _tensors(entry)
