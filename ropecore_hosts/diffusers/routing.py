"""Finds the positions that each norm of an attention must rotate by, and proves them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ropecore import AttentionSpec, ConfigError, RopeError, Rotary
from ropecore_hosts.diffusers import attention, packed
from ropecore_hosts.diffusers.attention import Route, Site, Span
from ropecore_hosts.patching import edits
from ropecore_hosts.patching.norms import verified

# Of a tensor's length. bfloat16 rounds by 0.4% at each step, and a wrong position gives about 100%.
_ERROR = 0.03
_REACH = 1000
_OPERANDS = ("query", "key", "value")


class Call(NamedTuple):
    """One call of an attention. `key` is the argument that holds the packed positions."""

    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    key: int | str
    rotary: Rotary
    step: AttentionSpec | str  # the plugin's, or why it has none

    def outcome(self, value: object) -> list[Any]:
        """With `value` as that argument: each q, k and v that attends, and what else it returns."""
        args, kwargs = attention.replaced(self.args, self.kwargs, self.key, value)
        with _Attending() as mode:
            output = self.module.forward(*args, **kwargs)
        return [mode.operands, output]


class _Attending(TorchFunctionMode):
    """Keeps attention's operands. Its result is fixed, since softmax would magnify rounding."""

    def __init__(self) -> None:
        self.operands: list[list[Tensor]] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not nn.functional.scaled_dot_product_attention:
            return function(*args, **kwargs or {})
        named = dict(zip(_OPERANDS, args, strict=False)) | (kwargs or {})
        q, k, v = (named[name] for name in _OPERANDS)
        self.operands.append([q, k, v])
        return v.new_ones(*q.shape[:-1], v.shape[-1])


def parameters(module: nn.Module) -> tuple[str, ...]:
    return tuple(inspect.signature(type(module).forward).parameters)[1:]


def prove(call: Call, kinds: Sequence[packed.Kind], known: Iterable[Site]) -> Site:
    """The routes with which the attention gets the same q and k as from tables."""
    processor = call.module.processor
    # The processor attends through torch, where we can see it.
    writes = [attention.fusing(processor), (vars(processor), "_attention_backend", "native")]
    return edits.meanwhile(writes, lambda: _search(call, kinds, known))


def _search(call: Call, kinds: Sequence[packed.Kind], known: Iterable[Site]) -> Site:
    module, rotary, names = call.module, call.rotary, parameters(call.module)
    value = _scattered(
        call.kwargs[call.key] if isinstance(call.key, str) else call.args[call.key], kinds
    )
    shapes: dict[str, torch.Size] = {}
    tables = packed.tables(rotary, value, kinds)
    expected = edits.meanwhile(_watching_norms(module, shapes), lambda: call.outcome(tables))
    if not (expected[0] and shapes):
        raise ConfigError(
            f"its {type(module).__name__} does not normalise q and k and then pass them to "
            "scaled_dot_product_attention."
        )
    counts = [part.shape[:-1].numel() for part in packed.parts(value)]
    likely = [{n: route[:3] for n, route in site.routes.items()} for site in known]
    cause = None
    for option in sorted(_options(shapes, counts), key=lambda option: option not in likely):
        routes = {
            name: _route(getattr(module, name), shapes[name], call.step, *choice)
            for name, choice in option.items()
        }
        try:
            outcome = call.outcome(attention.Rotation(rotary, routes, value))
        except (RopeError, UnboundLocalError, TypeError, AttributeError) as error:
            cause = error  # The shapes do not fit, or the processor needs its tables.
            continue
        if is_close(outcome, expected):
            given = frozenset(attention.given(names, call.args, call.kwargs))
            return Site(type(module.processor).__mro__[1], names, given, routes)
    raise ConfigError(
        f"what its {type(module.processor).__name__} does to q and k is not a norm followed by "
        "the rotation that its plugin reads from the config."
    ) from cause


def _scattered(value: Any, kinds: Sequence[packed.Kind]) -> Any:
    """Far, random positions: the trial's own may be all 0. A sin goes with the cos before it."""
    generator = torch.Generator().manual_seed(0)
    parts: list[Tensor] = []
    for part, kind in zip(packed.parts(value), kinds, strict=True):
        random = torch.randint(_REACH, part.shape, generator=generator, device="cpu")
        parts.append(parts[-1] if kind == "sin" and parts else packed.pack(random).to(part.device))
    return parts[0] if isinstance(value, Tensor) else tuple(parts)


def _watching_norms(module: nn.Module, shapes: dict[str, torch.Size]) -> list[edits.Write]:
    """Hooks that note the shape that each norm is given. A norm may be wrapped in anything."""
    return [
        write
        for name, child in module.named_children()
        if "norm" in name
        for write in edits.hooked(child, lambda _, x, __, n=name: shapes.update({n: x[0].shape}))
    ]


def _options(
    shapes: Mapping[str, torch.Size], counts: Sequence[int]
) -> Iterator[dict[str, tuple[int, Span, bool]]]:
    """Each way to give the norms positions. Those with as many tokens get the same, or none."""
    for heads_first in (False, True):
        if any(len(shape) not in ((4,) if heads_first else (3, 4)) for shape in shapes.values()):
            continue
        tokens = {name: shape[1 + heads_first] for name, shape in shapes.items()}
        streams = list(dict.fromkeys(tokens.values()))
        choices = [[*_spans(stream, counts), None] for stream in streams]
        for chosen in product(*choices):
            spans = [choice[1] for choice in chosen if choice]
            if spans and spans.count("first") == spans.count("last") < 2:
                picks = {name: chosen[streams.index(count)] for name, count in tokens.items()}
                yield {name: (*pick, heads_first) for name, pick in picks.items() if pick}


def _spans(tokens: int, counts: Sequence[int]) -> Iterator[tuple[int, Span]]:
    for part, count in enumerate(counts):
        if tokens < count:
            yield from ((part, "first"), (part, "last"))
        else:
            yield part, "all" if tokens == count else "all, then 0"


def _route(
    module: nn.Module,
    shape: torch.Size,
    step: AttentionSpec | str,
    part: int,
    span: Span,
    heads_first: bool,
) -> Route:
    tail = (shape[1], shape[3]) if heads_first else shape[2:]
    return Route(
        part, span, heads_first, step if isinstance(step, str) else verified(module, tail, step)
    )


def is_close(ours: Any, theirs: Any) -> bool:
    """Whether two results, with any nesting, differ by no more than rounding."""
    if isinstance(theirs, Mapping):
        return is_close(list(ours.values()), list(theirs.values()))
    if isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(is_close, ours, theirs))
    if not isinstance(theirs, Tensor):
        return True
    if ours.shape != theirs.shape:
        return False
    ours, theirs = ours.float(), theirs.float()
    return bool((ours - theirs).norm() <= _ERROR * theirs.norm())
