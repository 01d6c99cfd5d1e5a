"""The backward kernels of a norm and rotation.

A program takes one tile through a group of tokens, finds the statistics again, and writes its own
part of the parameters' gradients. A second kernel adds the parts in a fixed order: no atomics.
"""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl

from ropecore.kernels.triton.angles import matrices, table_for, turn
from ropecore.kernels.triton.forward import VARYING
from ropecore.kernels.triton.tiles import (
    begin,
    each,
    load,
    load_parameter,
    mean,
    narrow,
    narrowed,
    place,
    plus,
    rows_of,
    standardized,
    store,
    times,
    total,
    widened,
)

# The second kernel's tile. Eight floats are one sector of memory.
SUM_ROWS, SUM_COLUMNS, SUM_WARPS = tl.constexpr(512), tl.constexpr(8), 8


# fmt: off
@triton.jit(do_not_specialize=VARYING)
def backward(
    positions: tl.tensor, q: tl.tensor, k: tl.tensor, q_out: tl.tensor, k_out: tl.tensor,
    q_weight: tl.tensor, k_weight: tl.tensor, peak: tl.tensor, q_grad: tl.tensor, k_grad: tl.tensor,
    parts: tl.tensor, constants: tl.tensor, token_count: tl.tensor, tokens: tl.tensor,
    group_tokens: tl.tensor, q_heads: tl.tensor, k_heads: tl.tensor,
    positions_batch: tl.tensor, positions_token: tl.tensor, positions_head: tl.tensor,
    q_batch: tl.tensor, q_token: tl.tensor, q_head: tl.tensor, q_channel: tl.tensor,
    k_batch: tl.tensor, k_token: tl.tensor, k_head: tl.tensor, k_channel: tl.tensor,
    q_out_batch: tl.tensor, q_out_token: tl.tensor, q_out_head: tl.tensor, q_out_channel: tl.tensor,
    k_out_batch: tl.tensor, k_out_token: tl.tensor, k_out_head: tl.tensor, k_out_channel: tl.tensor,
    q_grad_batch: tl.tensor, q_grad_token: tl.tensor,
    q_grad_head: tl.tensor, q_grad_channel: tl.tensor,
    k_grad_batch: tl.tensor, k_grad_token: tl.tensor,
    k_grad_head: tl.tensor, k_grad_channel: tl.tensor,
    V: tl.constexpr, SUMS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:
    """`parts` has a row of `WIDTH` floats for each group. `SUMS` holds each parameter's `Sum`."""
    group = begin(V).to(tl.int64)
    start = group * group_tokens
    if start >= token_count:
        return
    span = start, tl.minimum(start + group_tokens, token_count), tokens
    table = table_for(constants, peak, V)
    angles = table, positions, positions_batch, positions_token, positions_head
    tile = tl.program_id(0).to(tl.int64)
    q_tiles = (q_heads + V.tile_heads - 1) // V.tile_heads
    parts += group * WIDTH
    if tile < q_tiles:
        _gradients(
            (q, q_batch, q_token, q_head, q_channel),
            (q_grad, q_grad_batch, q_grad_token, q_grad_head, q_grad_channel),
            (q_out, q_out_batch, q_out_token, q_out_head, q_out_channel),
            q_weight, V.q_weight, tile, q_heads, span, angles, parts, SUMS[0], SUMS[2], V,
        )
    elif k is not None:
        _gradients(
            (k, k_batch, k_token, k_head, k_channel),
            (k_grad, k_grad_batch, k_grad_token, k_grad_head, k_grad_channel),
            (k_out, k_out_batch, k_out_token, k_out_head, k_out_channel),
            k_weight, V.k_weight, tile - q_tiles, k_heads, span, angles, parts, SUMS[1], SUMS[3], V,
        )


@triton.jit
def _gradients(
    x: tl.tuple, grad: tl.tuple, out: tl.tuple, weight: tl.tensor, WEIGHT: tl.constexpr,
    tile: tl.tensor, heads: tl.tensor, span: tl.tuple, angles: tl.tuple, parts: tl.tensor,
    WEIGHT_SUM: tl.constexpr, BIAS_SUM: tl.constexpr, V: tl.constexpr,
) -> None:
    # fmt: on
    head = tile * V.tile_heads + tl.arange(0, V.tile_heads)[:, None]
    live = head < heads
    if weight is not None:
        factors = plus(load_parameter(weight, WEIGHT, head, live, V), each(V.weight_offset))
    zeros = tl.full((V.tile_heads, V.tile_pairs), 0, tl.float32)
    weight_sums = zeros, zeros, tl.full((V.tile_heads, V.tile_rest), 0, tl.float32)
    bias_sums = zeros, zeros, weight_sums[2]

    index = span[0]
    while index < span[1]:
        at = place(index, span[2])
        y = widened(load(rows_of(x, at, head, V), x[4], live, V))
        g = widened(load(rows_of(grad, at, head, V), grad[4], live, V))
        positions = angles[1] + at[0] * angles[2] + at[1] * angles[3]
        matrix = matrices(angles[0], positions, angles[4], None, 0, V)
        if V.after_rotation:
            y = turn(matrix, y, False)
        else:
            g = turn(matrix, g, True)
        y, scale = standardized(y, heads, live, V)
        if BIAS_SUM[1]:
            bias_sums = plus(bias_sums, g)
        if weight is not None:
            weight_sums = plus(weight_sums, times(g, y))
            g = times(g, factors)
        result = plus(g, times(y, each(-mean(times(g, y), heads, V))))
        if V.norm == "layer":
            result = plus(result, each(-mean(g, heads, V)))
        result = times(result, each(scale))
        if V.after_rotation:
            result = turn(matrix, result, True)
        store(rows_of(out, at, head, V), out[4], live, narrowed(result, out[0]), V)
        index += 1

    _store_part(weight_sums, parts, tile, head, live, WEIGHT_SUM, V)
    _store_part(bias_sums, parts, tile, head, live, BIAS_SUM, V)


# fmt: off
@triton.jit
def _store_part(
    sums: tl.tuple, parts: tl.tensor, tile: tl.tensor, head: tl.tensor, live: tl.tensor,
    SUM: tl.constexpr, V: tl.constexpr,
) -> None:
    # fmt: on
    if SUM[1] > 1:
        store(parts + SUM[0] + head * V.head_dim, 1, live, sums, V)
    elif SUM[1] == 1:
        row = tile + tl.full((1, 1), 0, tl.int64)
        over_heads = total(sums[0], 0), total(sums[1], 0), total(sums[2], 0)
        store(parts + SUM[0] + row * V.head_dim, 1, row >= 0, over_heads, V)


# fmt: off
@triton.jit(do_not_specialize=VARYING)
def add_parts(
    q_weight_grad: tl.tensor, k_weight_grad: tl.tensor, q_bias_grad: tl.tensor,
    k_bias_grad: tl.tensor, parts: tl.tensor, groups: tl.tensor,
    V: tl.constexpr, SUMS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:
    # fmt: on
    """The grid's first dimension takes a parameter's columns, and its second the parameters."""
    which = begin(V)
    _add(q_weight_grad, which == 0, parts, groups, SUMS[0], WIDTH, V)
    _add(k_weight_grad, which == 1, parts, groups, SUMS[1], WIDTH, V)
    _add(q_bias_grad, which == 2, parts, groups, SUMS[2], WIDTH, V)
    _add(k_bias_grad, which == 3, parts, groups, SUMS[3], WIDTH, V)


# fmt: off
@triton.jit
def _add(
    out: tl.tensor, chosen: tl.tensor, parts: tl.tensor, groups: tl.tensor,
    SUM: tl.constexpr, WIDTH: tl.constexpr, V: tl.constexpr,
) -> None:
    # fmt: on
    if out is not None:
        first = tl.program_id(0) * SUM_COLUMNS
        if chosen & (first < SUM[1] * V.head_dim):
            column = first + tl.arange(0, SUM_COLUMNS)[None, :]
            exists = column < SUM[1] * V.head_dim
            sums = tl.full((SUM_ROWS, SUM_COLUMNS), 0, tl.float32)
            start, rows = tl.full((), 0, tl.int64), groups.to(tl.int64) * SUM[2]
            while start < rows:
                row = start + tl.arange(0, SUM_ROWS)[:, None]
                at = SUM[0] + row // SUM[2] * WIDTH + row % SUM[2] * V.head_dim + column
                sums += tl.load(parts + at, (row < rows) & exists, 0)
                start += SUM_ROWS
            to = out + column // V.head_dim * SUM[3] + column % V.head_dim * SUM[4]
            tl.store(to, narrow(total(sums, 0), out), exists)
