"""The module that stands in for a model's rotary embedding, and the rotation that it leads to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ropecore.errors import RopeError, warn
from ropecore.integrations.transformers import dispatchers
from ropecore.integrations.transformers.stored import opened, stamped
from ropecore.rotary import Rotary


class Route(NamedTuple):
    """One way in which the model applies its rotation, and the layer that was found to match."""

    function: str
    layer_type: str | None
    unsqueeze_dim: int | None
    inputs: tuple[str, ...]  # the function's names for q and k, or for its one tensor
    rotary: Rotary
    heads_first: bool
    # Whether the function returns the pairs' first channels, then their second ones. Attention
    # would not notice if we left that out, but a KV cache from the stock model would not fit.
    splits_pairs: bool

    def serves(self, function: str, layer_type: str | None, arguments: dict[str, Any]) -> bool:
        return bool(
            self.function == function
            and self.layer_type == layer_type
            and self.unsqueeze_dim == arguments.get("unsqueeze_dim")
            and self.inputs[0] in arguments
            and self.rotary.head_dim == arguments[self.inputs[0]].shape[-1]
        )

    def rotate(self, positions: Tensor, arguments: dict[str, Any]) -> Any:
        q = arguments[self.inputs[0]]
        k = arguments[self.inputs[1]] if len(self.inputs) > 1 else None
        if positions.device != q.device:
            positions = positions.to(q.device)
        if k is None or k.dtype == q.dtype:
            q, k = self.rotary(positions, q, k, heads_first=self.heads_first)
        else:  # Under autocast, a norm on only one of them leaves it in float32.
            q, k = (self.rotary(positions, x, heads_first=self.heads_first)[0] for x in (q, k))
        if self.splits_pairs:
            q, k = split_pairs(q), None if k is None else split_pairs(k)
        return (q, k) if len(self.inputs) > 1 else q


def split_pairs(x: Tensor) -> Tensor:
    return torch.cat((x[..., 0::2], x[..., 1::2]), dim=-1)


class Angles(dispatchers.Handle):
    """Carries the positions from the model to its attention layers, in place of cos and sin."""

    def __init__(self, routes: Sequence[Route], positions: Tensor, layer_type: str | None) -> None:
        self.routes = routes
        self.positions = positions
        self.layer_type = layer_type

    def rotate(self, function: str, stock: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        for route in self.routes:
            if route.serves(function, self.layer_type, arguments):
                return route.rotate(self.positions, arguments)
        raise RopeError(
            f"The model called {function} in a way that patch did not see, and so has not checked. "
            "If the model has changed since, unpatch it and patch it again."
        )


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
        self._hold_dispatchers()

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        if self.follows_length and not torch.compiler.is_compiling():
            self._warn_of_stale_keys(position_ids, layer_type)
        angles = Angles(self.routes, position_ids, layer_type)
        return angles if self.parts is None else (angles,) * self.parts

    def _warn_of_stale_keys(self, positions: Tensor, layer_type: str | None) -> None:
        if type(positions) is not Tensor or positions.is_meta or not positions.numel():
            return
        cached, length = positions[..., 0].max().item(), positions.max().item() + 1
        specs = (route.rotary.spec for route in self.routes if route.layer_type == layer_type)
        if cached > 0 and any(spec.at_length(cached) != spec.at_length(length) for spec in specs):
            warn(
                "This model's frequencies follow the sequence's length, and have changed since "
                "the earlier tokens were rotated, so cached keys no longer match new queries. To "
                "keep them in step, patch with fixed_length set to the longest sequence."
            )

    def _hold_dispatchers(self) -> None:
        dispatchers.hold(self, (route.function for route in self.routes))

    def extra_repr(self) -> str:
        return "\n".join(f"{route.layer_type or 'all'}: {route.rotary}" for route in self.routes)

    def __getstate__(self) -> dict[str, Any]:
        routes = [route._asdict() for route in self.routes]
        return stamped({**super().__getstate__(), "routes": routes})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state)
        super().__setstate__({**state, "routes": tuple(Route(**r) for r in state["routes"])})
        self._hold_dispatchers()
