"""`Variant`: all that a compiled kernel depends on, and so all that it may branch on."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import torch
import triton.language as tl

from ropecore.kernels.geometry import Geometry, View
from ropecore.spec import DynamicNTK, RotarySpec, has_one_angle_per_pair

VECTOR_BYTES = 16
# What a warp has in flight. Half of this was 65% slower on an H100.
_TILE_BYTES = 2048
_MOST_LOADS_PER_WARP, _MOST_WARPS = 256, 16
_STRIDED = ("q", "k", "q_out", "k_out", "v", "q_grad", "k_grad")


class _Static(tl.constexpr):  # type: ignore[misc]
    """A record that a kernel passes to its functions. Triton 3.6 takes only a constexpr there."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.value, name)


@dataclass(frozen=True)
class Float8:
    fraction_bits: int
    bias: int
    largest: float
    signed_zero: bool = True


_FLOAT8: dict[object, Float8] = {
    torch.float8_e4m3fn: Float8(3, 7, 448.0),
    torch.float8_e5m2: Float8(2, 15, 57344.0),
    torch.float8_e4m3fnuz: Float8(3, 8, 240.0, signed_zero=False),
}


@dataclass(frozen=True)
class Part:
    """A block of a tile, whose sides are powers of two: 36 pairs are a block of 32 and one of 4."""

    kind: str  # the pairs' "first" channels, then their "second" in the next part, or the "rest"
    head: int
    heads: int
    start: int  # among the head's channels of this kind
    width: int
    count: int  # of those channels


@dataclass(frozen=True)
class Side:
    """q, k or v: its head, a program's tile of heads, and what becomes of them."""

    head_dim: int
    offset: int
    pairs: int
    gap: int  # between a pair's channels
    rest: int  # the unrotated channels that the call has to touch
    norm: str
    across_heads: bool
    after_rotation: bool
    weight_offset: float
    weight: tuple[int, ...]  # the strides of its heads and channels
    bias: tuple[int, ...]
    cache: tuple[int, ...]  # a page's size, then strides of pages, slots, heads and channels
    float8: Float8 | None  # of q_out, or of the cache
    scale: int  # the stride of its heads, or -1 for a number
    blocks: tuple[tuple[int, int], ...] = ((0, 1),)  # of a tile's heads: each one's start and size

    @property
    def heads(self) -> int:
        return sum(self.blocks[-1])

    @property
    def columns(self) -> tuple[tuple[int, int], ...]:
        return _blocks(self.pairs)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        pairs = [(kind, *own, self.pairs) for own in self.columns for kind in ("first", "second")]
        rest = [("rest", *own, self.rest) for own in _blocks(self.rest)]
        places = product(self.blocks, pairs + rest)
        return tuple(_Static(Part(kind, *rows, *own)) for rows, (kind, *own) in places)

    @property
    def lanes(self) -> int:
        return sum(part.heads * part.width for part in self.parts)

    @cached_property
    def shared(self) -> "Side":
        """The tile of a parameter that all heads share: one row for each block of them."""
        return _Static(replace(self, blocks=tuple((row, 1) for row in range(len(self.blocks)))))


@dataclass(frozen=True)
class Variant:
    """Token counts are left out, and so are the strides that may follow them."""

    q: Side
    k: Side
    v: Side
    eps: float
    several_axes: bool
    split_pairs: bool
    steps: int
    ntk: DynamicNTK | None
    transpose: bool
    warps: int
    unit: int  # All strides of rows are multiples of this, which proves every head's alignment.
    in_place: bool
    early_launch: bool


def variant_for(spec: RotarySpec, geometry: Geometry, target: Any) -> Variant:
    """`target` is Triton's `GPUTarget`, or None under the interpreter."""
    views, size = geometry.views, geometry.dtype.itemsize
    sides = [_side(name, spec, geometry) for name in "qkv"]
    strides = [view.strides for name in _STRIDED if (view := getattr(views, name))]
    unit = math.gcd(VECTOR_BYTES // size, *(stride for each in strides for stride in each[:3]))
    per_load = math.gcd(unit, spec.offset, spec.rotary_dim if sides[0].gap == 1 else sides[0].gap)
    if any(each.channel != 1 for each in strides):
        per_load = 1
    per_warp = min(_TILE_BYTES // size, _MOST_LOADS_PER_WARP * per_load)

    # A statistic's values stay in one program's registers. Backward holds several such tiles.
    sides = [
        replace(side, blocks=_blocks(max(heads, 1))) if side.across_heads else side
        for side, heads in zip(sides, (*geometry.heads, 0), strict=True)
    ]
    loads = [_power_of_2(side.lanes) if geometry.is_backward else side.lanes for side in sides]
    warps = min(_power_of_2(max(*loads, per_warp) // per_warp + 1) // 2, _MOST_WARPS)
    threads = warps * (target.warp_size if target else 32)

    def tiled(side: Side, load: int) -> Side:
        if side.across_heads or not side.parts:
            return side
        # A block that does not fill the threads has narrow accesses, so small ones add heads.
        narrowest = min(part.width for part in side.parts if part.start == 0)
        most = per_warp * (4 * warps if side.norm else threads // 8)  # More would spill.
        filling = min(threads * per_load // narrowest, most // _power_of_2(load))
        heads = _power_of_2(max(-(-per_warp * warps // load), filling))
        return replace(side, blocks=((0, heads),))

    q, k, v = map(tiled, sides, loads)
    return Variant(
        q=_Static(q),
        k=_Static(k),
        v=_Static(replace(v, blocks=((0, min(v.heads, _power_of_2(k.heads))),))),
        eps=geometry.norm.eps if geometry.norm else 0.0,
        several_axes=spec.num_axes > 1,
        split_pairs=not has_one_angle_per_pair(spec),
        steps=len(spec.steps),
        ntk=spec.dynamic_ntk,
        transpose=geometry.transpose,
        warps=warps,
        unit=unit,
        in_place=geometry.in_place,
        early_launch=_launches_early(target),
    )


def _side(name: str, spec: RotarySpec, geometry: Geometry) -> Side:
    """With a tile of one head."""
    views, norm, pairs = geometry.views._asdict(), geometry.norm, len(spec.inv_freq)
    norm = norm if norm and name != "v" and norm.only in (None, name) else None
    kind, head_dim, offset = norm.kind if norm else "", spec.head_dim, spec.offset
    if name == "v":
        kind = "rms" if views["v_norm_eps"] else ""
        head_dim, offset, pairs = views["v"].shape.channel if views["v"] else 0, 0, 0
    cache, scale = views.get(f"{name}_cache"), views[f"{name}_scale"]
    stored = views["q_out"] if name == "q" else cache
    is_shift = views["old_positions"] and views["slots"]
    return Side(
        head_dim=head_dim,
        offset=offset,
        pairs=pairs,
        gap=1 if spec.pairing == "adjacent" else pairs // spec.blocks,
        rest=head_dim - 2 * pairs if norm or cache or not geometry.in_place else 0,
        norm=kind,
        across_heads=bool(norm and norm.across_heads),
        after_rotation=bool(norm and norm.after_rotation),
        weight_offset=norm.weight_offset if norm else 0.0,
        weight=_head_strides(views[f"{name}_weight"]),
        bias=_head_strides(views.get(f"{name}_bias")),
        cache=_paging(views[name] if is_shift else cache),
        float8=_Static(_FLOAT8[stored.dtype]) if stored and stored.dtype in _FLOAT8 else None,
        scale=scale.strides.head if scale and scale.dtype else -1,
    )


def _blocks(count: int) -> tuple[tuple[int, int], ...]:
    """At most two powers of two that cover `count`, and waste under a quarter of their lanes."""
    whole = _power_of_2(count)
    if 4 * count > 3 * whole:
        return ((0, whole),)
    return ((0, whole // 2), (whole // 2, _power_of_2(count - whole // 2))) if count else ()


def _power_of_2(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _head_strides(view: View | None) -> tuple[int, int]:
    return (view.strides.head, view.strides.channel) if view else (0, 0)


def _paging(cache: View | None) -> tuple[int, ...]:
    if cache is None:
        return 1, 0, 0, 0, 0
    if cache.shape.batch == 1:  # As pages of one slot, flat caches of every size share a binary.
        return 1, cache.strides.token, 0, *_head_strides(cache)
    return max(cache.shape.token, 1), *cache.strides


def _launches_early(target: Any) -> bool:
    """Programmatic dependent launch, which NVIDIA has from sm_90 on."""
    has_it = target is not None and target.backend == "cuda" and target.arch >= 90
    return has_it and os.environ.get("ROPECORE_EARLY_LAUNCH") == "1"
