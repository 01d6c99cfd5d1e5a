"""Moves an attention's rotation into its norms of q and k.

The model's own processor still runs. It is told that there is nothing to rotate, and is shown an
attention whose norms also rotate. No module is replaced, and nothing is kept between calls.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from ropecore import RopeError, Rotary, TensorError
from ropecore_hosts.diffusers import packed
from ropecore_hosts.diffusers.pristine import applies_as_stock
from ropecore_hosts.patching.edits import Write
from ropecore_hosts.patching.modules import Shown
from ropecore_hosts.patching.norms import Norm, qk_norm
from ropecore_hosts.patching.stored import Stored

# Which positions a norm's tokens take. With "all, then 0", the tokens past them do not rotate.
Span = Literal["all", "first", "last", "all, then 0"]


class Route(NamedTuple):
    """How one norm rotates. If the kernel cannot do that module's work, `norm` says why."""

    part: int
    span: Span
    heads_first: bool
    norm: Norm | str | None

    def obstacle(self, module: object) -> str | None:
        if isinstance(self.norm, Norm):
            return self.norm.obstacle(module)
        return self.norm or "the kernel cannot do its work"


class Site(NamedTuple):
    """What the trial proved of one attention."""

    processor: type
    names: tuple[str, ...]  # the parameters of its forward
    given: frozenset[str]
    routes: Mapping[str, Route]


def given(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> set[str]:
    """The arguments that may send a processor down another branch. A mask does not touch q or k."""
    named = [(names[index], value) for index, value in enumerate(args)] + list(kwargs.items())
    return {name for name, value in named if value is not None and not name.endswith("mask")}


def find(args: Sequence[Any], kwargs: Mapping[str, Any], axes: int) -> int | str | None:
    """The index or the name of the argument that holds packed positions."""
    keyed: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
    for key, value in keyed:
        if packed.is_packed(value, axes):
            return key
    return None


def replaced(
    args: Sequence[Any], kwargs: Mapping[str, Any], key: int | str, value: object
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(key, str):
        return tuple(args), {**kwargs, key: value}
    return (*args[:key], value, *args[key + 1 :]), dict(kwargs)


class Gate(Stored):
    """An attention's pre-hook. A call like the trial's is fused, and any other gets its tables."""

    def __init__(self, rotary: Rotary, kinds: Sequence[packed.Kind], site: Site | None) -> None:
        self.rotary = rotary
        self.kinds = kinds
        self.site = site

    def __call__(self, attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key = find(args, kwargs, self.rotary.spec.num_axes)
        if key is None:
            return None
        value = kwargs[key] if isinstance(key, str) else args[key]
        site, rotary = self.site, self.rotary
        if not torch.compiler.is_compiling():
            # Gradient checkpointing calls again with these positions, perhaps after a `rescale`.
            rotary = vars(packed.parts(value)[0]).setdefault("_ropecore_rotary", rotary)
        if site is not None and _is_proven(site, attention, args, kwargs):
            return replaced(args, kwargs, key, Rotation(rotary, site.routes, value))
        return replaced(args, kwargs, key, packed.tables(rotary, value, self.kinds))

    def obstacles(self, attention: Any) -> dict[str, str | None]:
        """For each norm that rotates, why the kernel would not do its work now, or None."""
        if self.site is None:
            return {}
        if unfusing(attention.processor)[2] is not self.site.processor:
            return dict.fromkeys(self.site.routes, "the attention has another processor")
        if not applies_as_stock(self.site.processor):
            return dict.fromkeys(self.site.routes, "the code that rotates has been replaced")
        return {n: r.obstacle(attention._modules.get(n)) for n, r in self.site.routes.items()}

    def turns_every_token(self, attention: nn.Module) -> bool:
        """Whether all of q and k go through the rotation, if any do, and so take its scale."""
        routes = self.site.routes if self.site else {}
        norms = {name for name, _ in attention.named_children() if "norm" in name and routes}
        return norms <= routes.keys() and all(r.span != "all, then 0" for r in routes.values())


def _is_proven(site: Site, attention: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    processor = attention.processor
    if type(processor) is site.processor and not torch.compiler.is_compiling():
        setattr(*fusing(processor))  # set_processor has put in a new one.
    return (
        stock_class(processor) is site.processor
        and applies_as_stock(site.processor)
        and given(site.names, args, kwargs) == site.given
        and all(attention._modules.get(name) is not None for name in site.routes)
    )


class Rotation:
    """One call's positions, on their way from the gate to the processor."""

    def __init__(self, rotary: Rotary, routes: Mapping[str, Route], value: object) -> None:
        self.rotary = rotary
        self.routes = routes
        self.parts = packed.parts(value)
        self.counts: dict[str, int] = {}

    def apply(self, name: str, module: nn.Module, x: Tensor) -> Tensor:
        """The norm `module`, and then the rotation."""
        route = self.routes[name]
        is_fused = route.obstacle(module) is None
        if not is_fused:
            x = module(x)
        heads = x.unflatten(-1, (-1, self.rotary.head_dim)) if x.dim() == 3 else x
        self.counts[name] = count = heads.shape[2 if route.heads_first else 1]
        positions = packed.unpack(self.parts[route.part]).to(x.device)
        spare = positions.shape[1] - count
        if route.span == "all, then 0" and spare < 0:
            positions = nn.functional.pad(positions, (0, -spare))
        elif route.span in ("first", "last") and spare > 0:
            positions = positions[:, :count] if route.span == "first" else positions[:, spare:]
        norm = None
        if is_fused and isinstance(route.norm, Norm):
            norm = qk_norm(heads, route.norm, module)
        positions = positions[:, None]  # the same for every sample
        y: Tensor = self.rotary(positions, heads, heads_first=route.heads_first, norm=norm)[0]
        return y.flatten(2) if x.dim() == 3 else y

    def check(self) -> None:
        """The processor no longer sees the tables, so it cannot find that they do not fit."""
        if len(self.counts) != len(self.routes):
            raise RopeError("The attention skipped a norm that now rotates. Unpatch the model.")
        shares = {r.span: (r.part, self.counts[name]) for name, r in self.routes.items()}
        if "first" in shares:
            tokens = shares["first"][1] + shares["last"][1]
            count = self.parts[shares["first"][0]].shape[:-1].numel()
            if tokens != count:
                raise TensorError(f"The attention has {tokens} tokens, but {count} positions.")


def stock_class(processor: object) -> type | None:
    """The class that a fused processor had. None for any other, a subclass of a fused one too."""
    stock = getattr(type(processor), "_ropecore_stock", None)
    return stock if stock is type(processor).__mro__[1] else None


def fusing(processor: object) -> Write:
    return processor, "__class__", _fused_class(stock_class(processor) or type(processor))


def unfusing(processor: object) -> Write:
    return processor, "__class__", stock_class(processor) or type(processor)


@functools.cache
def _fused_class(stock: Any) -> type:
    """A subclass, so that the processor keeps its settings, its weights and its signature."""

    @functools.wraps(stock.__call__)
    def call(self: object, attention: nn.Module, *args: Any, **kwargs: Any) -> Any:
        keyed: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        for key, value in keyed:
            if isinstance(value, Rotation):
                args, kwargs = replaced(args, kwargs, key, None)
                norms = {
                    name: functools.partial(value.apply, name, getattr(attention, name))
                    for name in value.routes
                }
                result = stock.__call__(self, Shown(attention, norms), *args, **kwargs)
                value.check()
                return result
        return stock.__call__(self, attention, *args, **kwargs)

    def reduce(self: object, protocol: int) -> tuple[Any, ...]:
        return (blank_processor, (stock,), *stock.__reduce_ex__(self, max(protocol, 2))[2:])

    members = {"__call__": call, "__reduce_ex__": reduce, "_ropecore_stock": stock}
    fused = type(stock.__name__, (stock,), members)
    with contextlib.suppress(ImportError, ValueError):  # Skipping a layer looks up the exact class.
        from diffusers.hooks._helpers import AttentionProcessorRegistry as Registry

        Registry.register(fused, Registry.get(stock))
    return fused


def blank_processor(stock: type) -> object:
    """Stored pickles name this function, so it must stay here."""
    return object.__new__(_fused_class(stock))
