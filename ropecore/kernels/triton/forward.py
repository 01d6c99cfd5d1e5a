"""The forward kernel: norm, rotation and cache write. A program takes one tile, with no loop."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl

from ropecore.kernels.triton.angles import matrices, table_for, turn
from ropecore.kernels.triton.tiles import (
    begin,
    each,
    load,
    load_parameter,
    narrowed,
    place,
    plus,
    rows_of,
    standardized,
    store,
    times,
    widen,
    widened,
)

# Triton would compile again whenever one of these became 1 or a multiple of 16.
VARYING = ["token_count", "tokens", "q_heads", "k_heads", "slot_count", "cache_slots"]
VARYING += ["positions", "old_positions", "slots", "peak", "k_scale", "v_scale"]
VARYING += ["group_tokens", "groups", "slots_batch", "slots_token"]
VARYING += [
    f"{name}_{dim}"
    for name in ("positions", "old_positions", "q", "k", "q_out", "k_out", "v", "q_grad", "k_grad")
    for dim in ("batch", "token", "head")
]


# fmt: off
@triton.jit(do_not_specialize=VARYING)
def forward(
    positions: tl.tensor, q: tl.tensor, k: tl.tensor, q_out: tl.tensor, k_out: tl.tensor,
    q_weight: tl.tensor, k_weight: tl.tensor, q_bias: tl.tensor, k_bias: tl.tensor,
    slots: tl.tensor, k_cache: tl.tensor, v: tl.tensor, v_cache: tl.tensor,
    k_scale: tl.tensor, v_scale: tl.tensor, peak: tl.tensor, old_positions: tl.tensor,
    constants: tl.tensor, token_count: tl.tensor, tokens: tl.tensor,
    q_heads: tl.tensor, k_heads: tl.tensor, slot_count: tl.tensor, cache_slots: tl.tensor,
    positions_batch: tl.tensor, positions_token: tl.tensor, positions_head: tl.tensor,
    old_positions_batch: tl.tensor, old_positions_token: tl.tensor, old_positions_head: tl.tensor,
    slots_batch: tl.tensor, slots_token: tl.tensor,
    q_batch: tl.tensor, q_token: tl.tensor, q_head: tl.tensor, q_channel: tl.tensor,
    k_batch: tl.tensor, k_token: tl.tensor, k_head: tl.tensor, k_channel: tl.tensor,
    q_out_batch: tl.tensor, q_out_token: tl.tensor, q_out_head: tl.tensor, q_out_channel: tl.tensor,
    k_out_batch: tl.tensor, k_out_token: tl.tensor, k_out_head: tl.tensor, k_out_channel: tl.tensor,
    v_batch: tl.tensor, v_token: tl.tensor, v_head: tl.tensor, v_channel: tl.tensor,
    V: tl.constexpr,
) -> None:
    # fmt: on
    """The launcher fills the arguments by their names. Absent operands are None."""
    index = begin(V).to(tl.int64)
    if index >= token_count:
        return
    at = place(index, tokens)
    positions += at[0] * positions_batch + at[1] * positions_token
    if old_positions is not None:
        old_positions += at[0] * old_positions_batch + at[1] * old_positions_token
    table = table_for(constants, peak, V)
    first = tl.program_id(0).to(tl.int64) * V.tile_heads
    q_end = (q_heads + V.tile_heads - 1) // V.tile_heads * V.tile_heads
    within = tl.arange(0, V.tile_heads)[:, None]

    if first < q_end:
        if q is not None:
            head = first + within
            live = head < q_heads
            rows = rows_of((q, q_batch, q_token, q_head), at, head, V)
            x = load(rows, q_channel, live, V)
            matrix = matrices(table, positions, positions_head, None, 0, V)
            y = _norm_and_turn(
                x, q, matrix, q_weight, V.q_weight, q_bias, V.q_bias, head, q_heads, V
            )
            if V.in_place:
                store(rows, q_channel, live, y, V)
            else:
                rows = rows_of((q_out, q_out_batch, q_out_token, q_out_head), at, head, V)
                store(rows, q_out_channel, live, y, V)
    elif k is not None:
        first -= q_end
        head = first + within
        live = head < k_heads
        if slots is not None:
            named = slots + at[0] * slots_batch + at[1] * slots_token
            slot = tl.load(named, index < slot_count, -1)
            # The end of the heads that have a place in the cache.
            last = tl.minimum(first + V.tile_heads, k_heads)
            last = tl.where((slot >= 0) & (slot < cache_slots), last, 0)
        if slots is not None and k_cache is None:  # A shift within a cache.
            rows = _cache_rows(k, slot, head, V.k_cache)
            live = head < last
        else:
            rows = rows_of((k, k_batch, k_token, k_head), at, head, V)
        x = load(rows, k_channel, live, V)
        if v is not None:  # Loaded now, v arrives while k is at work.
            values = (v, v_batch, v_token, v_head, v_channel)
            early = _load_values(values, at, first, last, 0, V)
        matrix = matrices(table, positions, positions_head, old_positions, old_positions_head, V)
        y = _norm_and_turn(x, k, matrix, k_weight, V.k_weight, k_bias, V.k_bias, head, k_heads, V)
        if V.in_place:
            store(rows, k_channel, live, y, V)
        else:
            rows = rows_of((k_out, k_out_batch, k_out_token, k_out_head), at, head, V)
            store(rows, k_out_channel, live, y, V)
        if k_cache is not None:
            stored = (
                _as_stored(y[0], k_scale, V.k_scale, head, live, V.k_float8),
                _as_stored(y[1], k_scale, V.k_scale, head, live, V.k_float8),
                _as_stored(y[2], k_scale, V.k_scale, head, live, V.k_float8),
            )
            cached = _cache_rows(k_cache, slot, head, V.k_cache)
            store(cached, V.k_cache[4], head < last, stored, V)
        if v is not None:
            _store_values(early, v_cache, v_scale, slot, first, last, 0, V)
            _copy_other_values(values, v_cache, v_scale, at, slot, first, last, V)


# fmt: off
@triton.jit
def _norm_and_turn(
    x: tl.tuple, like: tl.tensor, matrix: tl.tuple,
    weight: tl.tensor, WEIGHT: tl.constexpr, bias: tl.tensor, BIAS: tl.constexpr,
    head: tl.tensor, heads: tl.tensor, V: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    y = widened(x)
    if V.norm == "":
        y = narrowed(turn(matrix, y, V.transpose), like)
        y = y[0], y[1], x[2]
    else:
        live = head < heads
        if V.after_rotation:
            y = turn(matrix, y, False)
        y, _ = standardized(y, heads, live, V)
        if weight is not None:
            factors = load_parameter(weight, WEIGHT, head, live, V)
            y = times(y, plus(factors, each(V.weight_offset)) if V.weight_offset != 0 else factors)
        if bias is not None:
            y = plus(y, load_parameter(bias, BIAS, head, live, V))
        y = narrowed(y if V.after_rotation else turn(matrix, y, False), like)
    if V.in_place and V.warps > 1:  # Two warps may hold one value, and both must have loaded it.
        tl.debug_barrier()
    return y


@triton.jit
def _cache_rows(
    cache: tl.tensor, slot: tl.tensor, head: tl.tensor, PAGING: tl.constexpr
) -> tl.tensor:
    page = slot.to(tl.int64) // PAGING[0]
    return cache + page * PAGING[1] + (slot - page * PAGING[0]) * PAGING[2] + head * PAGING[3]


# fmt: off
@triton.jit
def _as_stored(
    x: tl.tensor, scale: tl.tensor, STRIDE: tl.constexpr, head: tl.tensor, live: tl.tensor,
    FRACTION: tl.constexpr,
) -> tl.tensor:
    # fmt: on
    """For a float8 cache, the bytes. Integers make them, as not every GPU has these two formats."""
    if FRACTION:
        x = widen(x)
        if scale is not None:
            divisor = scale if STRIDE < 0 else widen(tl.load(scale + head * STRIDE, live, 1))
            x = tl.math.div_rn(x, tl.full(x.shape, 1.0, tl.float32) * divisor)
        BIAS: tl.constexpr = 7 if FRACTION == 3 else 15
        DROPPED: tl.constexpr = 23 - FRACTION
        size = tl.minimum(tl.abs(x), 448.0 if FRACTION == 3 else 57344.0)
        bits = size.to(tl.int32, bitcast=True)
        normal = bits - ((127 - BIAS) << 23) + (1 << (DROPPED - 1)) - 1 + ((bits >> DROPPED) & 1)
        # Beside this number, float32's last place is float8's smallest step, so adding it rounds.
        subnormal = (size + 2.0 ** (24 - BIAS - FRACTION)).to(tl.int32, bitcast=True) & 0xFF
        byte = tl.where(size < 2.0 ** (1 - BIAS), subnormal, normal >> DROPPED)
        sign = (x.to(tl.int32, bitcast=True) >> 24) & 0x80
        x = (tl.where(x == x, byte, 0x7F) | sign).to(tl.uint8)
    return x


@triton.jit
def _value_lanes(first: tl.tensor, last: tl.tensor, start: tl.tensor, V: tl.constexpr) -> tl.tuple:
    head = first + tl.arange(0, V.v_tile_heads)[:, None]
    channel = (start + tl.arange(0, V.v_tile_channels)[None, :]).to(tl.int64)
    return head, channel, (head < last) & (channel < V.v_dim)


@triton.jit
def _load_values(
    v: tl.tuple, at: tl.tuple, first: tl.tensor, last: tl.tensor, start: tl.tensor, V: tl.constexpr
) -> tl.tensor:
    head, channel, mask = _value_lanes(first, last, start, V)
    return tl.load(rows_of(v, at, head, V) + channel * v[4], mask, 0)


# fmt: off
@triton.jit
def _store_values(
    x: tl.tensor, cache: tl.tensor, scale: tl.tensor, slot: tl.tensor,
    first: tl.tensor, last: tl.tensor, start: tl.tensor, V: tl.constexpr,
) -> None:
    head, channel, mask = _value_lanes(first, last, start, V)
    stored = _as_stored(x, scale, V.v_scale, head, head < last, V.v_float8)
    tl.store(_cache_rows(cache, slot, head, V.v_cache) + channel * V.v_cache[4], stored, mask)


@triton.jit
def _copy_other_values(
    v: tl.tuple, cache: tl.tensor, scale: tl.tensor, at: tl.tuple, slot: tl.tensor,
    first: tl.tensor, last: tl.tensor, V: tl.constexpr,
) -> None:
    # fmt: on
    """v's heads may be wider than k's, and then take more than one load."""
    ACROSS: tl.constexpr = (V.v_dim + V.v_tile_channels - 1) // V.v_tile_channels
    for part in range(1, V.tile_heads // V.v_tile_heads * ACROSS):
        head = first + part // ACROSS * V.v_tile_heads
        start = part % ACROSS * V.v_tile_channels
        x = _load_values(v, at, head, last, start, V)
        _store_values(x, cache, scale, slot, head, last, start, V)
