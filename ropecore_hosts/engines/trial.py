"""Finds the spec that an engine's rotary layer follows, by calling it, and proves it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ropecore import ConfigError, Pairing, Rotary, RotarySpec

# The ranks of a call's positions, query and key. A key of None has 0.
Form = tuple[int, int, int]
_TOKENS = 24
_PAIRINGS: tuple[Pairing, ...] = ("half", "adjacent")


class NotReproducedError(Exception):
    """Why a layer must keep its own forward."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    """An engine's own rotation, and what can be read of it without calling it."""

    forward: Callable[[Tensor, Tensor, Tensor | None], Any]
    head_dim: int
    inv_freq: list[float]
    scale: float
    axes: int
    length: int
    dtype: torch.dtype
    device: torch.device


@dataclass(frozen=True, eq=False)
class Proof:
    """A `Rotary` that gave a layer's own results, in these forms of call."""

    rotary: Rotary
    in_place: dict[Form, bool]  # whether the layer writes over its arguments
    dtype: torch.dtype

    def covers(self, positions: Tensor, query: Tensor, key: Tensor | None) -> bool:
        if _form(positions, query, key) not in self.in_place:
            return False
        spec, key = self.rotary.spec, query if key is None else key
        return (
            key.dtype == query.dtype == self.dtype
            and (positions.ndim == 1 or positions.shape[0] == spec.num_axes)
            and (query.ndim == 2 or query.shape[2] == key.shape[2] == spec.head_dim)
            # A compiler would take this comparison to mean that the two sizes are always equal.
            and (torch.compiler.is_compiling() or positions.shape[-1] == query.shape[0])
        )

    def rotate(self, positions: Tensor, query: Tensor, key: Tensor | None, **options: Any) -> Any:
        """Some models drop the result, and others use the arguments again: do as the layer does."""
        if self.in_place[_form(positions, query, key)]:
            return self.rotary.rotate_(positions, query, key, **options)
        return self.rotary.forward(positions, query, key, **options)


def _form(positions: Tensor, query: Tensor, key: Tensor | None) -> Form:
    return positions.ndim, query.ndim, 0 if key is None else key.ndim


def table_subject(layer: Any, forward: Callable[..., Any]) -> Subject:
    """For the layers of vLLM and SGLang, which keep cos and sin in `cos_sin_cache`."""
    if ".rotary_embedding" not in type(layer).__module__ or list(layer.parameters()):
        raise NotReproducedError("its rotation may follow the model's weights")
    table = getattr(layer, "cos_sin_cache", None)
    if table is None or not hasattr(layer, "_forward_method"):
        raise NotReproducedError("its class has no place for another forward")
    if table.is_meta:
        raise NotReproducedError("it is on the meta device, where it cannot be tried")
    inv_freq, scale = _ingredients(layer)
    if table.is_complex() or table.shape[1:] != (2 * len(inv_freq),):
        raise NotReproducedError("its table is not a row of cos and sin for each position")
    # Linear scaling divides the positions, and not the frequencies.
    stretch = getattr(layer, "scaling_factors", [1.0])[0]
    return Subject(
        forward=forward,
        head_dim=layer.head_size,
        inv_freq=[each / stretch for each in inv_freq],
        scale=scale,
        axes=len(getattr(layer, "mrope_section", None) or [0]),
        length=len(table),
        dtype=layer.dtype,
        device=table.device,
    )


def _ingredients(layer: Any) -> tuple[list[float], float]:
    """The table is rounded to the model's dtype, so a copy of the layer is watched making one."""
    copy, seen = object.__new__(type(layer)), []

    def watched(*args: Any) -> Tensor:
        seen.append(layer._compute_inv_freq(*args))
        return seen[-1]  # type: ignore[no-any-return]

    vars(copy).update(vars(layer), _compute_inv_freq=watched, _buffers=dict(layer._buffers))
    try:
        with torch.device(layer.cos_sin_cache.device):
            cos_0 = copy._compute_cos_sin_cache().flatten()[0]
        return seen[-1].flatten().tolist(), cos_0.real.item()
    except Exception:  # A subclass is free to make its table in another way.
        raise NotReproducedError("it builds no table from fixed frequencies") from None


@torch.no_grad()
def prove(subject: Subject) -> Proof:
    try:
        plain = RotarySpec(
            head_dim=subject.head_dim, inv_freq=subject.inv_freq, scale=subject.scale
        )
    except ConfigError as error:
        raise NotReproducedError(str(error).rstrip(".")) from None
    offsets = sorted({0, plain.head_dim - plain.rotary_dim})
    for offset, pairing in itertools.product(offsets, _PAIRINGS):
        rotary = Rotary(_with_axes(subject, plain.replace(offset=offset, pairing=pairing)))
        if proved := _proved_forms(subject, rotary):
            return Proof(rotary, proved, subject.dtype)
    raise NotReproducedError("its forward gives other results than any spec that was tried")


def _channels(spec: RotarySpec) -> tuple[list[int], list[int]]:
    """The first and the second channel of each pair."""
    rotated, pairs = list(range(spec.offset, spec.offset + spec.rotary_dim)), len(spec.inv_freq)
    if spec.pairing == "half":
        return rotated[:pairs], rotated[pairs:]
    return rotated[::2], rotated[1::2]


def _with_axes(subject: Subject, spec: RotarySpec) -> RotarySpec:
    """Move along one axis at a time, and see which pairs turn."""
    if (axes := subject.axes) == 1:
        return spec
    first, second = _channels(spec)
    # Near and far: a fast pair can come full circle, and a slow one's sin can round to 0.
    steps = torch.tensor([1, subject.length - 1], device=subject.device)
    positions = torch.kron(torch.eye(axes, dtype=torch.long, device=subject.device), steps[None])
    query = torch.zeros(2 * axes, spec.head_dim, dtype=subject.dtype, device=subject.device)
    query[:, first] = 1
    if (outputs := _own_outputs(subject, positions, query, query.clone())) is None:
        raise NotReproducedError(f"its forward does not take positions with {axes} axes")
    turned = outputs[0][:, second].abs().reshape(axes, 2, -1).sum(1)
    return spec.replace(axes=turned.argmax(0).tolist(), num_axes=axes)


def _proved_forms(subject: Subject, rotary: Rotary) -> dict[Form, bool]:
    spec = rotary.spec
    # A generator of its own, so that the engine's random numbers stay as they were.
    draw: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    positions = torch.randint(subject.length, (spec.num_axes, _TOKENS), **draw)
    positions[:, : _TOKENS // 2] %= 100
    positions[:, -1] = subject.length - 1
    heads = 2 * torch.rand(_TOKENS, 3, spec.head_dim, dtype=torch.float32, **draw) - 1
    positions, heads = positions.to(subject.device), heads.to(subject.device, subject.dtype)

    proved = {}
    forms = itertools.product({1, min(spec.num_axes, 2)}, (2, 3), (True, False))
    for positions_rank, rank, has_key in forms:
        at = positions if positions_rank == 2 else positions[0]
        query, key = (x if rank == 3 else x.flatten(1) for x in (heads[:, :2], heads[:, 2:]))
        given = query.clone()
        own = _own_outputs(subject, at, given, key.clone() if has_key else None)
        if own is None:
            continue
        ours = rotary(at, query, key if has_key else None)
        bound = _error_bound(spec, at, subject.dtype)
        if all(_agree(*pair, bound) for pair in zip(ours, own, strict=True)):
            proved[positions_rank, rank, rank * has_key] = not torch.equal(given, query)
    needs_axes = spec.num_axes > 1 and not any(form[0] == 2 for form in proved)
    return {} if needs_axes else proved


def _own_outputs(subject: Subject, positions: Tensor, query: Tensor, key: Tensor | None) -> Any:
    try:
        query_out, key_out = subject.forward(positions, query, key)
    except Exception:  # Each class refuses some forms, in a way of its own.
        return None
    return query_out, key_out


def _error_bound(spec: RotarySpec, positions: Tensor, dtype: torch.dtype) -> Tensor:
    """`[T, 1, D]`, for values up to 1. Engines round angles to float32, and tables to `dtype`."""
    by_axis = positions.cpu().double().expand(spec.num_axes, -1)
    by_pair = by_axis[list(spec.axes)].T * by_axis.new_tensor(spec.inv_freq).abs()
    angles = by_axis.new_zeros(by_axis.shape[1], spec.head_dim)
    for channels in _channels(spec):
        angles[:, channels] = by_pair
    rounding = 4 * torch.finfo(dtype).eps + 2 * torch.finfo(torch.float32).eps * (angles + 4)
    return max(spec.scale, 1.0) * rounding[:, None]


def _agree(ours: Tensor | None, own: Tensor | None, bound: Tensor) -> bool:
    if ours is None or own is None:
        return ours is own
    if (ours.shape, ours.dtype) != (own.shape, own.dtype):
        return False
    error = (ours.cpu().double() - own.cpu().double()).abs()
    return bool((error.reshape(len(bound), -1, bound.shape[-1]) <= bound).all())
