"""`Variant`: all that a compiled kernel depends on, and so all that it may branch on."""

import math
import os
from typing import Any, NamedTuple

import torch
import triton.language as tl

from ropecore.kernels.geometry import Geometry, View
from ropecore.kernels.operands import PARAMETERS
from ropecore.spec import RotarySpec, has_one_angle_per_pair

VECTOR_BYTES = 16
# Four loads in flight for each of a warp's 32 threads: 2 KiB. Half of that was 65% slower.
_LOADS_PER_WARP = 128
_MOST_WARPS = 16
_STRIDED = ("q", "k", "q_out", "k_out", "v", "q_grad", "k_grad")


class Variant(NamedTuple):
    """Token counts are left out, and so are the strides that may follow them.

    Tuples are wrapped, or Triton 3.6 could not pass them to a function.
    """

    # A head. `rest` counts the unrotated channels that the call has to touch.
    head_dim: int
    offset: int
    pairs: int
    gap: int  # between a pair's channels
    adjacent: bool
    rest: int
    # The angles.
    several_axes: bool
    split_pairs: bool
    steps: int
    transpose: bool
    # A program's tile.
    tile_heads: int
    tile_pairs: int
    tile_rest: int
    warps: int
    unit: int  # runtime strides count this many elements, which proves every head's alignment
    in_place: bool
    early_launch: bool
    # The norm, and each parameter's strides of heads and channels.
    norm: str
    eps: float
    weight_offset: float
    across_heads: bool
    after_rotation: bool
    q_weight: tl.constexpr
    k_weight: tl.constexpr
    q_bias: tl.constexpr
    k_bias: tl.constexpr
    # The caches: a page's size, then strides of pages, slots, heads and channels.
    k_cache: tl.constexpr
    v_cache: tl.constexpr
    k_float8: int  # the bits of its fraction, or 0
    v_float8: int
    k_scale: int  # the stride of its heads, or -1 for a number
    v_scale: int
    v_dim: int
    v_tile_heads: int
    v_tile_channels: int


def variant_for(spec: RotarySpec, geometry: Geometry, target: Any) -> Variant:
    """`target` is Triton's `GPUTarget`, or None under the interpreter."""
    views, norm, size = geometry.views, geometry.norm, geometry.dtype.itemsize
    pairs = len(spec.inv_freq)
    gap = 1 if spec.pairing == "adjacent" else pairs // spec.blocks
    touches_rest = norm or views.k_cache or not geometry.in_place
    rest = spec.head_dim - 2 * pairs if touches_rest else 0
    strides = [view.strides for name in _STRIDED if (view := getattr(views, name))]
    unit = math.gcd(VECTOR_BYTES // size, *(stride for each in strides for stride in each[:3]))
    per_load = math.gcd(unit, spec.offset, 2 * pairs if gap == 1 else gap)
    if any(each.channel != 1 for each in strides):
        per_load = 1
    per_warp = _LOADS_PER_WARP * max(per_load, 2)

    tile_pairs, tile_rest = _power_of_2(pairs), _power_of_2(rest)
    width = 2 * tile_pairs + (tile_rest if rest else 0)
    if norm and norm.across_heads:
        tile_heads = _power_of_2(max(geometry.heads))
        warps = _power_of_2(tile_heads * width // per_warp + 1) // 2
    else:
        # A tensor that does not fill the warp has narrow accesses, so small ones add heads.
        lanes = target.warp_size if target else 32
        filling = lanes * per_load // min(tile_pairs, tile_rest if rest else tile_pairs)
        most = per_warp * (4 if norm else lanes // 8)  # A norm's larger tiles would spill.
        filling = min(filling, most // _power_of_2(width))
        tile_heads = max(per_warp // _power_of_2(width), filling, 1)
        warps = _power_of_2(width) // per_warp if tile_heads == 1 else 1
    warps = min(max(warps, 1), _MOST_WARPS)
    v_dim = views.v.shape.channel if views.v else 0
    v_tile_channels = min(_power_of_2(v_dim), per_warp * warps)
    k_cache = views.k if views.old_positions and views.slots else views.k_cache

    return Variant(
        head_dim=spec.head_dim,
        offset=spec.offset,
        pairs=pairs,
        gap=gap,
        adjacent=gap == 1,
        rest=rest,
        several_axes=spec.num_axes > 1,
        split_pairs=not has_one_angle_per_pair(spec),
        steps=len(spec.steps),
        transpose=geometry.transpose,
        tile_heads=tile_heads,
        tile_pairs=tile_pairs,
        tile_rest=tile_rest,
        warps=warps,
        unit=unit,
        in_place=geometry.in_place,
        early_launch=_launches_early(target),
        norm=norm.kind if norm else "",
        eps=norm.eps if norm else 0.0,
        weight_offset=norm.weight_offset if norm else 0.0,
        across_heads=bool(norm and norm.across_heads),
        after_rotation=bool(norm and norm.after_rotation),
        **{name: tl.constexpr(_head_strides(getattr(views, name))) for name in PARAMETERS},
        k_cache=tl.constexpr(_paging(k_cache)),
        v_cache=tl.constexpr(_paging(views.v_cache)),
        k_float8=_fraction_bits(views.k_cache),
        v_float8=_fraction_bits(views.v_cache),
        k_scale=_scale_stride(views.k_scale),
        v_scale=_scale_stride(views.v_scale),
        v_dim=v_dim,
        v_tile_heads=min(per_warp * warps // v_tile_channels, tile_heads),
        v_tile_channels=v_tile_channels,
    )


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


def _fraction_bits(cache: View | None) -> int:
    bits: dict[object, int] = {torch.float8_e4m3fn: 3, torch.float8_e5m2: 2}
    return bits.get(cache and cache.dtype, 0)


def _scale_stride(scale: View | None) -> int:
    return scale.strides.head if scale and scale.dtype else -1


def _launches_early(target: Any) -> bool:
    """Programmatic dependent launch, which NVIDIA has from sm_90 on."""
    has_it = target is not None and target.backend == "cuda" and target.arch >= 90
    return has_it and os.environ.get("ROPECORE_EARLY_LAUNCH") == "1"
