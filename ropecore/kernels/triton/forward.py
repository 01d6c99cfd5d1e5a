"""The forward kernel: norm, rotation and cache write. A program takes one tile, with no loop."""

# mypy: allow-untyped-decorators, disable-error-code="assignment"

import triton
import triton.language as tl

from ropecore.kernels.triton.angles import frequencies_at, matrices, turn
from ropecore.kernels.triton.tiles import (
    begin,
    heads_of,
    load,
    load_parameter,
    load_weight,
    narrow,
    narrowed,
    place,
    plus,
    rows_at,
    rows_of,
    standardized,
    store,
    times,
    widen,
    widened,
)

_BY_TOKEN = ("positions", "old_positions", "lengths", "slots")
# Triton would compile again whenever one of these became 1 or a multiple of 16.
VARYING = ["batch", "tokens", "q_heads", "k_heads", "slot_count", "cache_slots", *_BY_TOKEN]
VARYING += ["peak", "q_scale", "k_scale", "v_scale", "group_tokens", "groups"]
VARYING += [
    f"{name}_{dim}"
    for name in (*_BY_TOKEN, "q", "k", "q_out", "k_out", "v", "q_grad", "k_grad")
    for dim in ("batch", "token", "head")
]


# fmt: off
@triton.jit(do_not_specialize=VARYING)
def forward(
    positions: tl.tensor, q: tl.tensor, k: tl.tensor, q_out: tl.tensor, k_out: tl.tensor,
    q_weight: tl.tensor, k_weight: tl.tensor, q_bias: tl.tensor, k_bias: tl.tensor,
    slots: tl.tensor, k_cache: tl.tensor, v: tl.tensor, v_cache: tl.tensor,
    k_scale: tl.tensor, v_scale: tl.tensor, v_norm_eps: tl.tensor, v_weight: tl.tensor,
    q_scale: tl.tensor, lengths: tl.tensor, peak: tl.tensor, old_positions: tl.tensor,
    constants: tl.tensor, batch: tl.tensor, tokens: tl.tensor,
    q_heads: tl.tensor, k_heads: tl.tensor, slot_count: tl.tensor, cache_slots: tl.tensor,
    positions_batch: tl.tensor, positions_token: tl.tensor, positions_head: tl.tensor,
    old_positions_batch: tl.tensor, old_positions_token: tl.tensor, old_positions_head: tl.tensor,
    lengths_batch: tl.tensor, lengths_token: tl.tensor,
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
    if index >= batch * tokens:
        return
    at = place(index, tokens)
    positions = positions + at[0] * positions_batch + at[1] * positions_token, positions_head
    if old_positions is not None:
        old_positions += at[0] * old_positions_batch + at[1] * old_positions_token
        old_positions = old_positions, old_positions_head
    frequencies = frequencies_at(at, constants, peak, lengths, lengths_batch, lengths_token, V)
    tile = tl.program_id(0) - (q_heads + V.q.heads - 1) // V.q.heads

    if tile < 0:
        if q is not None:
            _rotate_q(
                (q, q_batch, q_token, q_head, q_channel),
                (q_out, q_out_batch, q_out_token, q_out_head, q_out_channel),
                q_weight, q_bias, q_scale, q_heads, at, frequencies, positions, V,
            )  # fmt: skip
    elif k is not None:
        span = tile * V.k.heads, k_heads
        if slots is not None:
            named = slots + at[0] * slots_batch + at[1] * slots_token
            slot = tl.load(named, index < slot_count, -1)
            # The heads that have a place in the cache.
            last = tl.minimum(span[0] + V.k.heads, k_heads)
            cached = span[0], tl.where((slot >= 0) & (slot < cache_slots), last, 0)
        if slots is not None and k_cache is None:  # A shift within a cache.
            rows, span = _cache_rows(k, slot, V.k), cached
        else:
            rows = rows_of((k, k_batch, k_token, k_head, k_channel), at, V)
        x = load(rows, span, V.k)
        if v is not None:  # Loaded now, v arrives while k is at work.
            v_rows = rows_of((v, v_batch, v_token, v_head, v_channel), at, V)
            values = load(v_rows, cached, V.v)
        matrix = matrices(frequencies, positions, old_positions, V)
        y = _norm_and_turn(x, k, matrix, k_weight, k_bias, V.eps, span, V.k, V)
        if V.in_place:
            store(rows, span, y, V.k)
        elif k_out is not None:
            rows = rows_of((k_out, k_out_batch, k_out_token, k_out_head, k_out_channel), at, V)
            store(rows, span, y, V.k)
        if k_cache is not None:
            store(_cache_rows(k_cache, slot, V.k), cached, _as_stored(y, k_scale, span, V.k), V.k)
        if v is not None:
            rows = _cache_rows(v_cache, slot, V.v)
            _store_values(values, v, rows, cached, v_weight, v_norm_eps, v_scale, V)
            if V.v.heads < V.k.heads:  # Wider heads take more than one tile.
                first = span[0] + V.v.heads
                while first < cached[1]:
                    own = first, cached[1]
                    more = load(v_rows, own, V.v)
                    _store_values(more, v, rows, own, v_weight, v_norm_eps, v_scale, V)
                    first += V.v.heads


# fmt: off
@triton.jit
def _rotate_q(
    q: tl.tuple, out: tl.tuple, weight: tl.tensor, bias: tl.tensor, scale: tl.tensor,
    heads: tl.tensor, at: tl.tuple, frequencies: tl.tuple, positions: tl.tuple, V: tl.constexpr,
) -> None:
    # fmt: on
    span, rows = (tl.program_id(0) * V.q.heads, heads), rows_of(q, at, V)
    x = load(rows, span, V.q)
    matrix = matrices(frequencies, positions, None, V)
    y = _norm_and_turn(x, q[0], matrix, weight, bias, V.eps, span, V.q, V)
    store(rows if V.in_place else rows_of(out, at, V), span, _as_stored(y, scale, span, V.q), V.q)


# fmt: off
@triton.jit
def _norm_and_turn(
    x: tl.tuple, like: tl.tensor, matrix: tl.tuple, weight: tl.tensor, bias: tl.tensor,
    eps: tl.tensor, span: tl.tuple, S: tl.constexpr, V: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    y = widened(x)
    if S.norm == "":
        turned, y = turn(matrix, y, V.transpose, S), ()
        for i in tl.static_range(len(x)):  # Unrotated channels keep even a NaN's bits.
            y += (x[i] if S.parts[i].kind == "rest" else narrow(turned[i], like),)
    else:
        y = standardized(turn(matrix, y, False, S) if S.after_rotation else y, span, eps, S)[0]
        if weight is not None:
            y = times(y, load_weight(weight, span, S))
        if bias is not None:
            y = plus(y, load_parameter(bias, S.bias[0], S.bias[1], span, S))
        y = narrowed(y if S.after_rotation else turn(matrix, y, False, S), like)
    # An output may be its input. Two warps may hold one value, and both must have loaded it.
    if V.warps > 1:
        tl.debug_barrier()
    return y


# fmt: off
@triton.jit
def _store_values(
    x: tl.tuple, like: tl.tensor, rows: tl.tuple, span: tl.tuple,
    weight: tl.tensor, eps: tl.tensor, scale: tl.tensor, V: tl.constexpr,
) -> None:
    # fmt: on
    if V.v.norm != "":
        x = _norm_and_turn(x, like, None, weight, None, eps, span, V.v, V)
    store(rows, span, _as_stored(x, scale, span, V.v), V.v)


@triton.jit
def _cache_rows(cache: tl.tensor, slot: tl.tensor, S: tl.constexpr) -> tl.tuple:
    page = slot.to(tl.int64) // S.cache[0]
    address = cache + page * S.cache[1] + (slot - page * S.cache[0]) * S.cache[2]
    return rows_at(address, S.cache[3], S.cache[4])


@triton.jit
def _as_stored(x: tl.tuple, scale: tl.tensor, span: tl.tuple, S: tl.constexpr) -> tl.tuple:
    if S.float8 is not None:
        wide, x = widened(x), ()
        for i in tl.static_range(len(wide)):
            y = wide[i]
            if scale is not None:
                head, live = heads_of(span, S.parts[i])
                divisor = scale if S.scale < 0 else widen(tl.load(scale + head * S.scale, live, 1))
                y = tl.math.div_rn(y, tl.full(y.shape, 1.0, tl.float32) * divisor)
            x += (_float8_bytes(y, S.float8),)
    return x


@triton.jit
def _float8_bytes(x: tl.tensor, F: tl.constexpr) -> tl.tensor:
    """Integers make them, as no GPU has all three formats."""
    DROPPED: tl.constexpr = 23 - F.fraction_bits
    size = tl.minimum(tl.abs(x), F.largest)
    bits = size.to(tl.int32, bitcast=True)
    normal = bits - ((127 - F.bias) << 23) + (1 << (DROPPED - 1)) - 1 + ((bits >> DROPPED) & 1)
    # Beside this number, float32's last place is float8's smallest step, so adding it rounds.
    subnormal = (size + 2.0 ** (24 - F.bias - F.fraction_bits)).to(tl.int32, bitcast=True) & 0xFF
    byte = tl.where(size < 2.0 ** (1 - F.bias), subnormal, normal >> DROPPED)
    sign = (x.to(tl.int32, bitcast=True) >> 24) & 0x80
    if F.signed_zero:
        byte = tl.where(x == x, byte, 0x7F) | sign
    else:  # The sign alone stands for NaN.
        byte = tl.where(x == x, tl.where(byte == 0, 0, byte | sign), 0x80)
    return byte.to(tl.uint8)
