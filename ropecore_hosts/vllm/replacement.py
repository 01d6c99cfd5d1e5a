"""Finds the spec that one of vLLM's rotary layers follows, by calling it, and proves it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ropecore.errors import ConfigError
from ropecore.rotary import Rotary
from ropecore.spec import RotarySpec, pair_channels

# The ranks of a call's positions, query and key. A key of None has 0.
Form = tuple[int, int, int]
_TOKENS = 24


class NotReproducedError(Exception):
    """Why a layer must keep its own forward."""


@dataclass(frozen=True, eq=False)
class Replacement:
    """A layer's forward. Calls of a form that was not proved go to the layer's `own`."""

    rotary: Rotary
    own: Callable[..., Any]
    in_place: dict[Form, bool]  # for each proved form, whether `own` writes over its arguments
    in_place_when_compiled: bool

    def __call__(
        self, positions: Tensor, query: Tensor, key: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        in_place = self.in_place.get((positions.ndim, query.ndim, 0 if key is None else key.ndim))
        if in_place is None or args or kwargs or not self._fits(positions, query, key):
            return self.own(positions, query, key, *args, **kwargs)
        # Some models drop the result, and others use the arguments again, so do as `own` does.
        if in_place and (self.in_place_when_compiled or not torch.compiler.is_compiling()):
            return self.rotary.rotate_(positions, query, key)
        return self.rotary.forward(positions, query, key)

    def _fits(self, positions: Tensor, query: Tensor, key: Tensor | None) -> bool:
        spec = self.rotary.spec
        key = query if key is None else key
        return (
            key.dtype == query.dtype
            and positions.shape[-1] == query.shape[0]
            and (positions.ndim == 1 or positions.shape[0] == spec.num_axes)
            and (query.ndim == 2 or query.shape[2] == key.shape[2] == spec.head_dim)
        )


@torch.no_grad()
def replacement_for(layer: Any, inv_freq: Tensor | None, scale: Tensor | None) -> Replacement:
    """`inv_freq` and `scale` are those from which the layer made its table."""
    if list(layer.parameters()):
        raise NotReproducedError("its rotation depends on weights")
    table = getattr(layer, "cos_sin_cache", None)
    if table is None or inv_freq is None or scale is None:
        raise NotReproducedError("it builds no table from fixed frequencies")
    if table.is_meta:
        raise NotReproducedError("it is on the meta device, where it cannot be tried")
    if table.is_complex() or table.shape[1:] != (2 * inv_freq.numel(),):
        raise NotReproducedError("its table is not a row of cos and sin for each position")
    # Linear scaling divides the positions, and not the frequencies.
    stretch = getattr(layer, "scaling_factors", [1.0])[0]
    try:
        plain = RotarySpec(
            head_dim=layer.head_size,
            inv_freq=[each / stretch for each in inv_freq.tolist()],
            scale=scale.item(),
            pairing="half" if layer.is_neox_style else "adjacent",
        )
    except ConfigError as error:
        raise NotReproducedError(str(error).rstrip(".")) from None
    for offset in sorted({0, plain.head_dim - plain.rotary_dim}):
        rotary = Rotary(_with_axes(layer, plain.replace(offset=offset)))
        if proved := _proved_forms(layer, rotary):
            return Replacement(rotary, layer._forward_method, proved, layer.rope_is_inplace)
    raise NotReproducedError("its forward gives other results than any spec that was tried")


def _with_axes(layer: Any, spec: RotarySpec) -> RotarySpec:
    """Move along one axis at a time, and see which pairs turn."""
    axes = len(getattr(layer, "mrope_section", None) or [0])
    if axes == 1:
        return spec
    table = layer.cos_sin_cache
    first, second = (list(each.indices) for each in pair_channels(spec))
    # Near and far: a fast pair can come full circle, and a slow one's sin can round to 0.
    steps = torch.tensor([1, len(table) - 1], device=table.device)
    positions = torch.kron(torch.eye(axes, dtype=torch.long, device=table.device), steps[None])
    query = table.new_zeros((2 * axes, spec.head_dim), dtype=layer.dtype)
    query[:, first] = 1
    if (outputs := _own_outputs(layer, positions, query, query.clone())) is None:
        raise NotReproducedError(f"its forward does not take positions with {axes} axes")
    turned = outputs[0][:, second].abs().reshape(axes, 2, -1).sum(1)
    return spec.replace(axes=turned.argmax(0).tolist(), num_axes=axes)


def _proved_forms(layer: Any, rotary: Rotary) -> dict[Form, bool]:
    spec, table = rotary.spec, layer.cos_sin_cache
    # A generator of its own, so that the engine's random numbers stay as they were.
    draw: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    positions = torch.randint(len(table), (spec.num_axes, _TOKENS), **draw)
    positions[:, : _TOKENS // 2] %= 100
    positions[:, -1] = len(table) - 1
    heads = 2 * torch.rand(_TOKENS, 3, spec.head_dim, dtype=torch.float32, **draw) - 1
    positions, heads = positions.to(table.device), heads.to(table.device, layer.dtype)

    proved = {}
    forms = itertools.product({1, min(spec.num_axes, 2)}, (2, 3), (True, False))
    for positions_rank, rank, has_key in forms:
        at = positions if positions_rank == 2 else positions[0]
        query, key = (x if rank == 3 else x.flatten(1) for x in (heads[:, :2], heads[:, 2:]))
        given = [x.clone() for x in (query, key)[: 1 + has_key]]
        own = _own_outputs(layer, at, *given)
        if own is None:
            continue
        ours = rotary(at, query, key if has_key else None)
        bound = _error_bound(spec, at, layer.dtype)
        if all(_agree(*pair, bound) for pair in zip(ours, own, strict=True)):
            proved[positions_rank, rank, rank * has_key] = not torch.equal(given[0], query)
    needs_axes = spec.num_axes > 1 and not any(form[0] == 2 for form in proved)
    return {} if needs_axes else proved


def _own_outputs(layer: Any, positions: Tensor, query: Tensor, key: Tensor | None = None) -> Any:
    try:
        query_out, key_out = layer._forward_method(positions, query, key)
    except Exception:  # Each class refuses some forms, in a way of its own.
        return None
    return query_out, key_out


def _error_bound(spec: RotarySpec, positions: Tensor, dtype: torch.dtype) -> Tensor:
    """`[T, 1, D]`, for values up to 1. vLLM rounds angles to float32, and its table to `dtype`."""
    by_axis = positions.cpu().double().expand(spec.num_axes, -1)
    angles = by_axis.new_zeros(by_axis.shape[1], spec.head_dim)
    for indices, axes, inv_freq in pair_channels(spec):
        angles[:, list(indices)] = by_axis[list(axes)].T * by_axis.new_tensor(inv_freq).abs()
    rounding = 4 * torch.finfo(dtype).eps + 2 * torch.finfo(torch.float32).eps * (angles + 4)
    return max(spec.scale, 1.0) * rounding[:, None]


def _agree(ours: Tensor | None, own: Tensor | None, bound: Tensor) -> bool:
    if ours is None or own is None:
        return ours is own
    if (ours.shape, ours.dtype) != (own.shape, own.dtype):
        return False
    error = (ours.cpu().double() - own.cpu().double()).abs()
    return bool((error.reshape(len(bound), -1, bound.shape[-1]) <= bound).all())
