"""Runs a few tokens through a model, to see how it really applies its rotation."""

from __future__ import annotations

import copy
import functools
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import Cache

from ropecore import ConfigError
from ropecore_hosts.patching import edits, guard
from ropecore_hosts.transformers import diversions, layer
from ropecore_hosts.transformers.diversions import Args, Function, Kwargs

_TOKENS = 5
_APPLIES_ROTATION = re.compile(r"_?apply\w*_(rotary|rope)(_\w+)?")
_PLAIN = (int, float, str, dict, list, tuple)


class Visit(NamedTuple):
    """One call of one module."""

    args: Args
    kwargs: Kwargs
    rotations: list[Call]
    children: dict[nn.Module, Args]  # the modules that it called, with their arguments


class Seen(NamedTuple):
    recorders: dict[nn.Module, Recorder]  # each rotary module that was used, and its calls
    visits: dict[nn.Module, Visit]  # each module that rotated, and its first call


def observe(decoder: Any) -> Seen:
    """The rotary modules that text passes through, and what became of their outputs.

    Those of a vision tower see no text, so they are not among them.
    """
    recorders = {part: Recorder(part) for part in decoder.modules() if is_rotary(part)}
    if not recorders:
        raise ConfigError(f"{type(decoder).__name__} has no rotary embedding module.")
    return run(decoder, recorders, _prefill_and_decode)


def run(
    model: nn.Module, recorders: Mapping[nn.Module, Recorder], forward: Callable[[Any], object]
) -> Seen:
    """Call `forward(model)` with the recorders in place, and leave the model as it was."""
    running = [Visit((), {}, [], {})]
    visits: dict[nn.Module, Visit] = {}

    def enter(module: nn.Module, args: Args, kwargs: Kwargs) -> None:
        running[-1].children.setdefault(module, args)
        running.append(Visit(args, kwargs, [], {}))

    def leave(module: nn.Module, *_: object) -> None:
        if (visit := running.pop()).rotations:
            visits.setdefault(module, visit)

    def hooked() -> None:
        hooks = [write for module in modules for write in edits.hooked(module, enter, leave)]
        edits.meanwhile(hooks, lambda: forward(model))

    for recorder in recorders.values():
        recorder.running = running
    modules = [module for module in model.modules() if module not in recorders]
    writes = [*edits.swapped(model, recorders), *_unsharded(modules)]
    sites = layer.sites(_functions_near(model))
    diversions.during(sites, lambda: guard.undisturbed(model, hooked, writes))
    running.clear()  # The recorders are in a cycle, which must not keep the weights in memory.

    used = {stock: recorder for stock, recorder in recorders.items() if recorder.was_asked}
    if not any(recorder.calls for recorder in used.values()):
        raise ConfigError("it rotated nothing in a trial run, so a patch would have no effect.")
    for stock in used:
        if names := list(stock.state_dict()):
            raise ConfigError(
                f"its {type(stock).__name__} holds {names[0]} as a weight, so a checkpoint and "
                "not the config decides its rotation."
            )
    return Seen(used, visits)


def is_rotary(module: nn.Module) -> bool:
    names = (*module._buffers, *module._parameters)
    return any(name.endswith("inv_freq") for name in names)


def input_device(model: nn.Module, weight: torch.Tensor) -> torch.device:
    if weight.is_meta and any(hasattr(part, "_hf_hook") for part in model.modules()):
        return torch.device("cpu")  # The weights are offloaded, and hooks will fetch them.
    return weight.device


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a function that applies cos and sin. Its arguments hold them as `Part`s."""

    function: str
    stock: Function
    args: Args
    kwargs: Kwargs
    part: Part

    @property
    def arguments(self) -> dict[Any, Any]:
        """By place, or by keyword."""
        return {**dict(enumerate(self.args)), **self.kwargs}

    def result(self, values: Any = None, tensors: dict[Any, Tensor] | None = None) -> Any:
        """The stock function's result, perhaps for another output of the rotary module."""
        # Copies, because some libraries' functions work in place.
        arguments = self.arguments | {key: x.clone() for key, x in (tensors or {}).items()}
        device = next(x.device for x in arguments.values() if isinstance(x, Tensor))
        for key, part in self.arguments.items():
            if isinstance(part, Part):
                own = part.values if values is None else values
                arguments[key] = (own if part.index is None else own[part.index]).to(device)
        args = [arguments.pop(place) for place in range(len(self.args))]
        return self.stock(*args, **arguments)


@dataclass(eq=False)
class Part(layer.Handle):
    """One element of a rotary module's output, or with no index, all of it."""

    recorder: Recorder
    positions: Tensor
    layer_type: str | None
    values: Any
    index: int | None

    is_grid = False  # whether its positions are `[axes, tokens]`

    def rotate(self, function: str, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        call = Call(function, stock, args, kwargs, self)
        forms = ((key, _form(value)) for key, value in call.arguments.items())
        self.recorder.calls.setdefault((function, self.layer_type, *forms), call)
        self.recorder.running[-1].rotations.append(call)
        return call.result()


class Recorder(nn.Module):
    """Stands in for a rotary module just as a patch will, and keeps each distinct call."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        vars(self).update(description(stock))
        self.reference = Reference(stock)
        self.calls: dict[object, Call] = {}
        self.parts: int | None = None
        self.was_asked = False
        self.running: list[Visit] = []

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        self.was_asked = True
        known = torch.zeros_like(position_ids, device="cpu")  # Only the shapes matter here.
        values = self.reference(known, layer_type, x.dtype)
        if isinstance(values, Tensor):
            return Part(self, position_ids, layer_type, values, None)
        self.parts = len(values)
        return tuple(Part(self, position_ids, layer_type, values, i) for i in range(self.parts))


class Reference:
    """Each call starts from the module's present state, on the CPU, and leaves no trace."""

    def __init__(self, stock: nn.Module) -> None:
        self._stock = stock
        try:
            exact = rebuilt(stock, stock.config)._buffers
        except (AttributeError, TypeError):  # It is built from more than a config.
            exact = {}
        self._buffers = {
            name: _unrounded(buffer, exact.get(name))
            for name, buffer in stock._buffers.items()
            if buffer is not None
        }

    def __call__(
        self, positions: Tensor, layer_type: str | None, dtype: torch.dtype = torch.float32
    ) -> Any:
        x = torch.zeros(*positions.shape[-2:], 1, dtype=dtype, device="cpu")
        more = () if layer_type is None else (layer_type,)
        module = self.copy()
        # A short call first: dynamic scaling keeps the longest length seen until it gets one.
        module(x, torch.zeros_like(positions), *more)
        return module(x, positions, *more)

    def copy(self) -> nn.Module:
        """The module with its hooks, and with buffers of its own."""
        module = copy.copy(self._stock)
        state = vars(module)
        state["_buffers"] = {name: buffer.clone() for name, buffer in self._buffers.items()}
        if "_old_forward" in state:  # A device hook would move the call off the CPU.
            state["forward"] = state["_old_forward"]
        if isinstance(state.get("forward"), MethodType):
            state["forward"] = MethodType(state["forward"].__func__, module)
        return module


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """The public numbers, names and containers that a module's constructor has set."""
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, _PLAIN) and not name.startswith("_") and name != "training"
    }


def description(rotary: nn.Module) -> dict[str, Any]:
    """What a model may ask its rotary module besides cos and sin, such as its layer types."""
    return {**plain_attributes(rotary), "config": getattr(rotary, "config", None)}


def rebuilt(stock: nn.Module, config: Any) -> nn.Module:
    """A new module of the same class, on the CPU."""
    with torch.device("cpu"):
        return type(stock)(copy.deepcopy(config))


def _unrounded(buffer: Tensor, exact: Tensor | None) -> Tensor:
    """Undo what casting the model did to a buffer, but keep any other change to it."""
    if exact is None or exact.shape != buffer.shape:
        return buffer.cpu()
    if buffer.is_meta:
        return exact
    held = buffer.cpu().to(exact.dtype)
    was_cast = any(
        torch.equal(held, exact.to(dtype).to(exact.dtype))
        for dtype in (torch.bfloat16, torch.float16)
    )
    return exact if was_cast else held


def _form(value: object) -> object:
    if isinstance(value, Tensor):
        return value.shape
    return value.index if isinstance(value, Part) else repr(value)


def _functions_near(model: nn.Module) -> set[str]:
    """As "module:name", the functions that the code of `model` may apply its rotation with."""
    homes = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
    return {
        f"{home}:{name}"
        for home in homes & sys.modules.keys()
        for name, value in vars(sys.modules[home]).items()
        if _APPLIES_ROTATION.fullmatch(name) and callable(value)
    }


def _unsharded(modules: list[nn.Module]) -> Iterator[edits.Write]:
    """Take FSDP out of the run, and put zeros in place of its shards.

    FSDP takes the first module that runs for its root, and does not recover from a forward pass
    that fails. This way it notices nothing, and no rank waits for another.
    """
    if not any("_is_fsdp_managed_module" in vars(module) for module in modules):
        return
    from torch.distributed.tensor import DTensor

    zeros = functools.cache(torch.zeros)
    for module in modules:
        for table in ("_forward_pre_hooks", "_forward_hooks"):
            yield vars(module), table, OrderedDict()
        yield vars(module), "forward", edits.ABSENT
        for name, x in module._parameters.items():
            if isinstance(x, DTensor):
                device = "meta" if x.is_meta else x.device_mesh.device_type
                yield module._parameters, name, zeros(x.shape, dtype=x.dtype, device=device)


def _prefill_and_decode(decoder: Any) -> None:
    device = input_device(decoder, decoder.get_input_embeddings().weight)
    tokens = torch.ones(1, _TOKENS, dtype=torch.long, device=device)
    output = decoder(input_ids=tokens, use_cache=True, return_dict=True)
    # The cache goes back in under the name that it came out with, which differs by release.
    if cache := {name: value for name, value in output.items() if isinstance(value, Cache)}:
        decoder(input_ids=tokens[:, :1], use_cache=True, **cache)
