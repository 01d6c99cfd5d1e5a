"""The module that stands in for a model's rotary embedding, and the rotation that it leads to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ropecore.errors import RopeError, warn
from ropecore.kernels.options import QKNorm
from ropecore.rotary import Rotary
from ropecore.spec import RotarySpec
from ropecore_hosts.transformers import dispatchers, diversions, saving
from ropecore_hosts.transformers.dispatchers import Args, Kwargs
from ropecore_hosts.transformers.stored import opened, stamped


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
    unsqueeze_dim = dispatchers.unsqueeze_dim(args, kwargs)
    for route in routes:
        if (
            route.function == function
            and route.layer_type == layer_type
            and route.unsqueeze_dim == unsqueeze_dim
            and (q := route.tensors(args, kwargs)[0]) is not None
            and q.shape[-1] == route.rotary.spec.head_dim
        ):
            return route
    return None


class Angles(dispatchers.Handle):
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


class PatchedRotary(nn.Module):
    """Gives `Angles` where the stock module gave cos and sin.

    The stock module stays on as an unused child, so that it follows `.to()` until it is put back.
    `parts` is the length of the tuple that it returned, or None if that was one tensor, and
    `description` holds the attributes that the model may ask for.
    """

    def __init__(
        self,
        stock: nn.Module,
        routes: Sequence[Route],
        parts: int | None,
        description: Mapping[str, Any],
    ) -> None:
        super().__init__()
        vars(self).update(description)
        self.training = stock.training
        self.stock = stock
        self.routes = tuple(routes)
        self.parts = parts
        self.follows_length = any(route.rotary.spec.depends_on_length for route in routes)
        self.functions = _functions(routes)

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        if self.follows_length and not torch.compiler.is_compiling():
            self._check_positions(position_ids, layer_type)
        return self.hand_out(Angles(self.routes, position_ids, layer_type))

    def hand_out(self, angles: Angles) -> Any:
        _renew(self.functions)
        return angles if self.parts is None else (angles,) * self.parts

    def hold(self) -> None:
        diversions.hold(self, _sites(self.functions))

    def _check_positions(self, positions: Tensor, layer_type: str | None) -> None:
        # Reading them on an accelerator would wait for it, and could not be captured in a graph.
        if type(positions) is not Tensor or not positions.is_cpu or not positions.numel():
            return
        rows = (
            positions if positions.dim() == 2 else positions.reshape(-1, positions.shape[-1])
        ).tolist()
        specs = [route.rotary.spec for route in self.routes if route.layer_type == layer_type]
        warn_of_stale_keys(max(row[0] for row in rows), max(map(max, rows)) + 1, specs)

    def extra_repr(self) -> str:
        return "\n".join(f"{route.layer_type or 'all'}: {route.rotary}" for route in self.routes)

    def __getstate__(self) -> dict[str, Any]:
        routes = [route._asdict() for route in self.routes]
        return stamped({**super().__getstate__(), "routes": routes})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state)
        routes = tuple(Route(**route) for route in state["routes"])
        super().__setstate__({**state, "routes": routes, "functions": _functions(routes)})
        self.hold()


def warn_of_stale_keys(cached: float, length: float, specs: list[RotarySpec]) -> None:
    if cached > 0 and any(_changes_between(spec, cached, length) for spec in specs):
        warn(
            "This model's frequencies follow the sequence's length, and have changed since "
            "the earlier tokens were rotated, so cached keys no longer match new queries. To "
            "keep them in step, patch with fixed_length set to the longest sequence."
        )


def _changes_between(spec: RotarySpec, cached: float, length: float) -> bool:
    if spec.dynamic_ntk and length > max(cached, spec.dynamic_ntk.trained_length):
        return True
    crosses = any(cached <= step.above < length for step in spec.steps)
    return crosses and spec.at_length(cached) != spec.at_length(length)


def _functions(routes: Sequence[Route]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(route.function for route in routes))


def _sites(functions: Sequence[str]) -> list[diversions.Site]:
    return [*dispatchers.sites(functions), *saving.SITES]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _renew(functions: tuple[str, ...]) -> bool:
    """Compiled code runs this as it is traced, and is traced again when a function is replaced."""
    diversions.renew(_sites(functions))
    return True
