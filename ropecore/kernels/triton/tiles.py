"""Loads, stores and arithmetic on a tile: some whole heads of one token.

A tile is three tensors with a row for each head: the pairs' first channels, their second, and the
unrotated rest. Lanes without a channel hold 0. `live`, `[heads, 1]`, tells which heads exist.

Only Triton's builtins are called: library functions cannot run under the interpreter unless it was
on when Triton was imported. Every multiply-add is written out, and the launcher forbids fusing
others, so the rotation has the same bits in all compiled variants.
"""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language.standard import _sum_combine  # the one sum that the interpreter does at once

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def begin(V: tl.constexpr) -> tl.tensor:
    """The program's number along the tokens. The grid's first dimension holds a token's tiles."""
    if V.early_launch:  # A load before this wait would race with the kernel that comes before.
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
    return tl.program_id(2).to(tl.uint32) * tl.num_programs(1) + tl.program_id(1)


@triton.jit
def place(index: tl.tensor, tokens: tl.tensor) -> tl.tuple:
    """A token's row in the batch and its place there. A 64-bit division would be a subroutine."""
    batch = index.to(tl.uint32) // tokens.to(tl.uint32)
    return batch.to(tl.int64), index.to(tl.int64) - batch.to(tl.int64) * tokens


@triton.jit
def rows_of(x: tl.tuple, at: tl.tuple, head: tl.tensor, V: tl.constexpr) -> tl.tensor:
    """`x` holds an address, and the strides of its batch, tokens, heads and channels."""
    return x[0] + (at[0] * x[1] + at[1] * x[2] + head * x[3]) * V.unit


@triton.jit
def _channels(V: tl.constexpr) -> tl.tuple:
    """Those that are loaded first, and the unrotated ones, each with a mask of the real ones."""
    if V.adjacent:  # Loads with a stride of 2 are scalar, so pairs are split in registers.
        index = tl.arange(0, 2 * V.tile_pairs)[None, :]
        first, exists = index, index < 2 * V.pairs
    else:
        index = tl.arange(0, V.tile_pairs)[None, :]
        first, exists = index, index < V.pairs
        if V.gap < V.pairs:
            first += index // V.gap * V.gap
    other = tl.arange(0, V.tile_rest)[None, :]
    rest = other
    if V.offset == 0:
        rest += 2 * V.pairs
    elif V.offset < V.rest:
        rest += (other >= V.offset).to(tl.int32) * (2 * V.pairs)
    return (V.offset + first).to(tl.int64), exists, rest.to(tl.int64), other < V.rest


@triton.jit
def load(rows: tl.tensor, stride: tl.tensor, live: tl.tensor, V: tl.constexpr) -> tl.tuple:
    first, exists, rest, rest_exists = _channels(V)
    x = tl.load(rows + first * stride, live & exists, 0)
    if V.adjacent:
        a, b = tl.split(tl.reshape(x, (rows.shape[0], V.tile_pairs, 2)))
    else:
        a, b = x, tl.load(rows + (first + V.gap) * stride, live & exists, 0)
    if V.rest:
        others = tl.load(rows + rest * stride, live & rest_exists, 0)
    else:
        others = tl.full((rows.shape[0], 1), 0, tl.int8).to(tl.float32).to(x.dtype)
    return a, b, others


@triton.jit
def store(
    rows: tl.tensor, stride: tl.tensor, live: tl.tensor, x: tl.tuple, V: tl.constexpr
) -> None:
    first, exists, rest, rest_exists = _channels(V)
    if V.adjacent:
        joined = tl.reshape(tl.join(x[0], x[1]), (rows.shape[0], 2 * V.tile_pairs))
        tl.store(rows + first * stride, joined, live & exists)
    else:
        tl.store(rows + first * stride, x[0], live & exists)
        tl.store(rows + (first + V.gap) * stride, x[1], live & exists)
    if V.rest:
        tl.store(rows + rest * stride, x[2], live & rest_exists)


@triton.jit
def load_parameter(
    address: tl.tensor, STRIDES: tl.constexpr, head: tl.tensor, live: tl.tensor, V: tl.constexpr
) -> tl.tuple:
    if STRIDES[0] == 0:  # One row for all heads saves registers.
        row = tl.full((1, 1), 0, tl.int64)
        x = load(address + row, STRIDES[1], row == 0, V)
    else:
        x = load(address + head * STRIDES[0], STRIDES[1], live, V)
    return widened(x)


@triton.jit
def widen(x: tl.tensor) -> tl.tensor:
    if INTERPRETED and x.dtype == tl.bfloat16:  # The interpreter's conversion loses subnormals.
        wide = (x.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    else:
        wide = x.to(tl.float32)
    return wide


@triton.jit
def narrow(x: tl.tensor, like: tl.tensor) -> tl.tensor:
    """Round to nearest even, into the type that `like` points at."""
    if INTERPRETED and like.dtype.element_ty == tl.bfloat16:  # The interpreter truncates.
        bits = x.to(tl.uint32, bitcast=True)
        kept = tl.where(x == x, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
        rounded = kept.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    else:
        rounded = x.to(like.dtype.element_ty)
    return rounded


@triton.jit
def widened(x: tl.tuple) -> tl.tuple:
    return widen(x[0]), widen(x[1]), widen(x[2])


@triton.jit
def narrowed(x: tl.tuple, like: tl.tensor) -> tl.tuple:
    return narrow(x[0], like), narrow(x[1], like), narrow(x[2], like)


@triton.jit
def each(value: tl.tensor) -> tl.tuple:
    return value, value, value


@triton.jit
def plus(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    return x[0] + y[0], x[1] + y[1], x[2] + y[2]


@triton.jit
def times(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    return x[0] * y[0], x[1] * y[1], x[2] * y[2]


@triton.jit
def total(x: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    return tl.expand_dims(tl.reduce(x, AXIS, _sum_combine), AXIS)


@triton.jit
def mean(x: tl.tuple, heads: tl.tensor, V: tl.constexpr) -> tl.tensor:
    sums = total(x[0] + x[1], 1)
    if V.rest:
        sums += total(x[2], 1)
    if V.across_heads:
        sums = total(sums, 0) / heads.to(tl.float32)
    return sums * (1 / V.head_dim)


@triton.jit
def standardized(x: tl.tuple, heads: tl.tensor, live: tl.tensor, V: tl.constexpr) -> tl.tuple:
    """x with a mean square of 1, and the factor that made it so."""
    if V.norm == "layer":
        center = mean(x, heads, V)
        is_pair = live & (tl.arange(0, V.tile_pairs) < V.pairs)[None, :]
        is_rest = live & (tl.arange(0, V.tile_rest) < V.rest)[None, :]
        of_pairs = tl.where(is_pair, -center, 0.0)
        x = plus(x, (of_pairs, of_pairs, tl.where(is_rest, -center, 0.0)))
    # A head that does not exist must stay 0 even without eps, or it would spoil the heads' sums.
    scale = tl.where(live, tl.math.rsqrt(mean(times(x, x), heads, V) + V.eps), 0.0)
    return times(x, each(scale)), scale
