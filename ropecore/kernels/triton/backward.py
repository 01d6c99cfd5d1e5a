"""The backward kernels of a norm and rotation.

A program takes one tile through a group of tokens, finds the statistics again, and writes its own
part of the parameters' gradients. A second kernel adds the parts in a fixed order: no atomics.
"""

# mypy: allow-untyped-decorators, disable-error-code="assignment"

import triton
import triton.language as tl

from ropecore.kernels.triton.angles import frequencies_at, matrices, turn
from ropecore.kernels.triton.forward import VARYING
from ropecore.kernels.triton.tiles import (
    begin,
    each,
    load,
    load_weight,
    mean,
    narrow,
    narrowed,
    place,
    plus,
    rows_at,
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
    q_weight: tl.tensor, k_weight: tl.tensor, lengths: tl.tensor, peak: tl.tensor,
    q_grad: tl.tensor, k_grad: tl.tensor, parts: tl.tensor, constants: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, group_tokens: tl.tensor,
    q_heads: tl.tensor, k_heads: tl.tensor, lengths_batch: tl.tensor, lengths_token: tl.tensor,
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
    if start >= batch * tokens:
        return
    own = start, tl.minimum(start + group_tokens, batch * tokens), tokens
    positions = positions, positions_batch, positions_token, positions_head
    tables = constants, peak, lengths, lengths_batch, lengths_token
    tile, q_tiles = tl.program_id(0), (q_heads + V.q.heads - 1) // V.q.heads
    parts += group * WIDTH
    if tile < q_tiles:
        _gradients(
            (q, q_batch, q_token, q_head, q_channel),
            (q_grad, q_grad_batch, q_grad_token, q_grad_head, q_grad_channel),
            (q_out, q_out_batch, q_out_token, q_out_head, q_out_channel),
            q_weight, tile, q_heads, own, positions, tables, parts, SUMS[0], SUMS[2], V.q, V,
        )
    elif k is not None:
        _gradients(
            (k, k_batch, k_token, k_head, k_channel),
            (k_grad, k_grad_batch, k_grad_token, k_grad_head, k_grad_channel),
            (k_out, k_out_batch, k_out_token, k_out_head, k_out_channel),
            k_weight, tile - q_tiles, k_heads, own, positions, tables, parts,
            SUMS[1], SUMS[3], V.k, V,
        )


@triton.jit
def _gradients(
    x: tl.tuple, grad: tl.tuple, out: tl.tuple, weight: tl.tensor, tile: tl.tensor,
    heads: tl.tensor, group: tl.tuple, positions: tl.tuple, tables: tl.tuple, parts: tl.tensor,
    WEIGHT_SUM: tl.constexpr, BIAS_SUM: tl.constexpr, S: tl.constexpr, V: tl.constexpr,
) -> None:
    # fmt: on
    span = tile * S.heads, heads
    if weight is not None:
        factors = load_weight(weight, span, S)
    weight_sums = ()
    for i in tl.static_range(len(S.parts)):
        weight_sums += (tl.full((S.parts[i].heads, S.parts[i].width), 0, tl.float32),)
    bias_sums = weight_sums

    index = group[0]
    while index < group[1]:
        at = place(index, group[2])
        y = widened(load(rows_of(x, at, V), span, S))
        g = widened(load(rows_of(grad, at, V), span, S))
        own = positions[0] + at[0] * positions[1] + at[1] * positions[2], positions[3]
        frequencies = frequencies_at(at, tables[0], tables[1], tables[2], tables[3], tables[4], V)
        matrix = matrices(frequencies, own, None, V)
        if S.after_rotation:
            y = turn(matrix, y, False, S)
        else:
            g = turn(matrix, g, True, S)
        y, scale = standardized(y, span, V.eps, S)
        if BIAS_SUM[1]:
            bias_sums = plus(bias_sums, g)
        if weight is not None:
            weight_sums = plus(weight_sums, times(g, y))
            g = times(g, factors)
        result = plus(g, times(y, each(-mean(times(g, y), span, S), S)))
        if S.norm == "layer":
            result = plus(result, each(-mean(g, span, S), S))
        result = times(result, each(scale, S))
        if S.after_rotation:
            result = turn(matrix, result, True, S)
        store(rows_of(out, at, V), span, narrowed(result, out[0]), S)
        index += 1

    _store_part(weight_sums, parts, tile, span, WEIGHT_SUM, S)
    _store_part(bias_sums, parts, tile, span, BIAS_SUM, S)


# fmt: off
@triton.jit
def _store_part(
    sums: tl.tuple, parts: tl.tensor, tile: tl.tensor, span: tl.tuple,
    SUM: tl.constexpr, S: tl.constexpr,
) -> None:
    # fmt: on
    if SUM[1] > 1:
        store(rows_at(parts + SUM[0], S.head_dim, 1), span, sums, S)
    elif SUM[1] == 1:
        over_heads = ()
        for i in tl.static_range(len(sums)):
            over_heads += (total(sums[i], 0),)
        own = tile * len(S.blocks), SUM[2]
        store(rows_at(parts + SUM[0], S.head_dim, 1), own, over_heads, S.shared)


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
        if chosen & (first < SUM[1] * V.q.head_dim):
            column = first + tl.arange(0, SUM_COLUMNS)[None, :]
            exists = column < SUM[1] * V.q.head_dim
            sums = tl.full((SUM_ROWS, SUM_COLUMNS), 0, tl.float32)
            start, rows = tl.full((), 0, tl.int64), groups.to(tl.int64) * SUM[2]
            while start < rows:
                row = start + tl.arange(0, SUM_ROWS)[:, None]
                at = SUM[0] + row // SUM[2] * WIDTH + row % SUM[2] * V.q.head_dim + column
                sums += tl.load(parts + at, (row < rows) & exists, 0)
                start += SUM_ROWS
            to = out + column // V.q.head_dim * SUM[3] + column % V.q.head_dim * SUM[4]
            tl.store(to, narrow(total(sums, 0), out), exists)
