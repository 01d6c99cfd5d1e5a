"""What stands in for a model's rotary module, and the rotation that it leads to.

Attention layers call the function that applies cos and sin as a global of their Python module,
whatever hooks or wrappers stand around the layer. A dispatcher there passes on every call, except
one that holds a `Handle`, which only a patched model produces. It reads a call as the attention
wrote it, and never by the function's signature, since another library may put any function there.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, nn

from ropecore import QKNorm, RopeError, Rotary
from ropecore_hosts.patching.modules import StandIn
from ropecore_hosts.transformers import diversions, saving, turns
from ropecore_hosts.transformers.diversions import Args, Function, Kwargs, Site
from ropecore_hosts.transformers.watch import Watch

_SITES = (*saving.SITES, *turns.SITES)
_MISUSE = (
    "cos and sin were used as tensors ({}), but in a model patched by ropecore they can only be "
    "passed to the model's own function that applies them."
)


class Handle:
    """Stands where cos or sin would. It is no tensor, so any use but a diverted one fails."""

    def rotate(self, function: str, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError

    def to(self, *args: Any, **kwargs: Any) -> Handle:
        """Device hooks call this. The positions move when they meet q."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_MISUSE.format(f".{name}"))

    def __getitem__(self, index: Any) -> Any:
        refuse("indexing")

    def __mul__(self, *operands: object) -> NoReturn:
        refuse("arithmetic")

    __neg__ = __rmul__ = __mul__


def refuse(use: str) -> NoReturn:
    raise TypeError(_MISUSE.format(use))


class Route(NamedTuple):
    """One way in which the model applies its rotation, and the layer that was found to match."""

    function: str
    layer_type: str | None
    unsqueeze_dim: int | None
    inputs: tuple[Any, ...]  # the places or keywords of q and k, or of the function's one tensor
    rotary: Rotary
    heads_first: bool
    # Whether the function returns the pairs' first channels, then their second ones. Attention
    # would not notice if we left that out, but a KV cache from the stock model would not fit.
    splits_pairs: bool
    adds_batch: bool = False  # for a tower whose q has a batch of one, and its positions none

    def tensors(self, args: Args, kwargs: Kwargs) -> tuple[Any, Any]:
        """q and k, out of a call's arguments."""
        q = args[0] if args else kwargs.get(self.inputs[0])
        if len(self.inputs) == 1:
            return q, None
        return q, args[1] if len(args) > 1 else kwargs.get(self.inputs[1])

    def rotate(
        self, positions: Tensor, q: Tensor, k: Tensor | None, norm: QKNorm | None = None
    ) -> Any:
        if positions.device != q.device:
            positions = positions.to(q.device)
        if self.adds_batch:
            positions = positions[:, None]
        # Past `__call__`, which costs as much as rotating a token. Nobody can have hooked it.
        rotate, heads_first = self.rotary.forward, self.heads_first
        if k is None or k.dtype == q.dtype:
            q, k = rotate(positions, q, k, heads_first=heads_first, norm=norm)
        else:  # Under autocast, a norm on only one of them leaves it in float32.
            q_norm = norm and norm._replace(k_weight=None, k_bias=None)
            k_norm = norm and q_norm and q_norm._replace(q_weight=norm.k_weight, q_bias=norm.k_bias)
            q = rotate(positions, q, heads_first=heads_first, norm=q_norm)[0]
            k = rotate(positions, k, heads_first=heads_first, norm=k_norm)[0]
        if self.splits_pairs:
            q, k = split_pairs(q), None if k is None else split_pairs(k)
        return (q, k) if len(self.inputs) > 1 else q


def split_pairs(x: Tensor) -> Tensor:
    return torch.cat((x[..., 0::2], x[..., 1::2]), dim=-1)


def find_route(
    routes: Sequence[Route], function: str, layer_type: str | None, args: Args, kwargs: Kwargs
) -> Route | None:
    dim = unsqueeze_dim(args, kwargs)
    for route in routes:
        if (
            route.function == function
            and route.layer_type == layer_type
            and route.unsqueeze_dim == dim
            and (q := route.tensors(args, kwargs)[0]) is not None
            and q.shape[-1] == route.rotary.spec.head_dim
        ):
            return route
    return None


class Angles(Handle):
    """Carries the positions from the model to its attention layers, in place of cos and sin."""

    def __init__(self, routes: Sequence[Route], positions: Tensor, layer_type: str | None) -> None:
        self.routes = routes
        self.positions = positions
        self.layer_type = layer_type

    def route(self, function: str, args: Args, kwargs: Kwargs) -> Route:
        if (route := find_route(self.routes, function, self.layer_type, args, kwargs)) is None:
            raise RopeError(
                f"The model called {function} in a way that patch did not see, and so has not "
                "checked. If the model has changed since, unpatch it and patch it again."
            )
        return route

    def rotate(self, function: str, stock: Any, args: Args, kwargs: Kwargs) -> Any:
        route = self.route(function, args, kwargs)
        return route.rotate(self.positions, *route.tensors(args, kwargs))


class PatchedRotary(StandIn):
    """Gives `Angles` where the stock module gave cos and sin.

    `parts` is the length of the tuple that the stock module returned, or None if that was one
    tensor, and `description` holds the attributes that the model may ask for.
    """

    def __init__(
        self,
        stock: nn.Module,
        routes: Sequence[Route],
        parts: int | None,
        description: Mapping[str, Any],
    ) -> None:
        super().__init__(stock)
        vars(self).update(description)
        self.routes = tuple(routes)
        self.parts = parts
        self.functions = tuple(dict.fromkeys(route.function for route in routes))
        self._watch = Watch(stock)

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        return self.hand_out(Angles(self.routes, position_ids, layer_type))

    def hand_out(self, angles: Angles) -> Any:
        _renew(self.functions)
        if not torch.compiler.is_compiling() and (name := self._watch.edited(self.stock)):
            raise _unused(name)
        return angles if self.parts is None else (angles,) * self.parts

    def hold(self) -> None:
        diversions.hold(self, [*sites(self.functions), *_SITES])

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse_edit(name)
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._refuse_edit(name)
        super().register_buffer(name, tensor, persistent)

    def _refuse_edit(self, name: str) -> None:
        stock = vars(self).get("_modules", {}).get("stock")
        is_setting = stock and (name in stock._buffers or type(vars(stock).get(name)) is float)
        if is_setting:
            raise _unused(name)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """A move or a cast is no edit, though `to_empty` loses the values."""
        is_edited = self._watch.edited(self.stock)
        super()._apply(*args, **kwargs)
        if not is_edited:
            self._watch.accept(self.stock)
        return self

    def extra_repr(self) -> str:
        return "\n".join(f"{route.layer_type or 'all'}: {route.rotary}" for route in self.routes)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"routes": [route._asdict() for route in self.routes]}
        return {name: value for name, value in state.items() if name != "_watch"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.routes = tuple(Route(**route) for route in state["routes"])
        self.functions = tuple(dict.fromkeys(route.function for route in self.routes))
        self._watch = Watch(self.stock)
        self.hold()


def _unused(name: str) -> RopeError:
    return RopeError(
        f"A model patched by ropecore does not use {name}, so it cannot be changed. Call unpatch, "
        "and then patch with a rope_scaling."
    )


def sites(functions: Iterable[str]) -> list[Site]:
    return [_site(function) for function in functions]


def unsqueeze_dim(args: Args, kwargs: Kwargs) -> int | None:
    return args[-1] if args and type(args[-1]) is int else kwargs.get("unsqueeze_dim")


@functools.cache
def _site(function: str) -> Site:
    home, _, name = function.partition(":")
    if name not in vars(importlib.import_module(home)):
        raise ImportError(
            f"This patched model rotates through {name}, which {home} no longer has. Open it with "
            "the transformers release that stored it, and use save_pretrained."
        )
    return Site(home, name, _dispatcher)


def _dispatcher(site: Site, stock: Function) -> Function:
    function = f"{site.owner}:{site.name}"

    def dispatcher(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, Handle):
                return value.rotate(function, stock, args, kwargs)
        return stock(*args, **kwargs)

    return dispatcher


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _renew(functions: tuple[str, ...]) -> bool:
    """Compiled code runs this as it is traced, and is traced again when a function is replaced."""
    diversions.renew([*sites(functions), *_SITES])
    return True
