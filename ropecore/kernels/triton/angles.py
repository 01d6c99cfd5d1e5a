"""A token's 2x2 matrices, from fixed-point phases."""

# mypy: allow-untyped-decorators

import math

import triton
import triton.language as tl

from ropecore.kernels.phase import FRACTION_BITS

_FRACTION_STEPS = tl.constexpr(2.0**FRACTION_BITS)
_RADIANS_PER_STEP = tl.constexpr(math.pi / 2 / 2**32)


@triton.jit
def table_for(constants: tl.tensor, peak: tl.tensor, V: tl.constexpr) -> tl.tensor:
    """The table of the last step that the sequence has passed. See `constants.py` for its rows."""
    table = constants
    for step in tl.static_range(1, V.steps + 1):
        candidate = constants + step * (6 * V.pairs + 2)
        passed = tl.load(peak) > tl.load(candidate + 6 * V.pairs + 1) - 1
        table = tl.where(passed, candidate, table)
    return table


@triton.jit
def matrices(
    table: tl.tensor,
    positions: tl.tensor,
    axis_stride: tl.tensor,
    old_positions: tl.tensor,
    old_axis_stride: tl.tensor,
    V: tl.constexpr,
) -> tl.tuple:
    """The four entries by rows, each `[1, tile_pairs]`. They count from any old positions."""
    column = table + tl.minimum(tl.arange(0, V.tile_pairs), V.pairs - 1)
    scale = tl.load(table + 6 * V.pairs).to(tl.int32).to(tl.float32, bitcast=True)
    cos_1, sin_1 = _cos_sin(
        column, scale, positions, axis_stride, old_positions, old_axis_stride, V
    )
    cos_2, sin_2 = cos_1, sin_1
    if V.split_pairs:
        column += 3 * V.pairs
        cos_2, sin_2 = _cos_sin(
            column, scale, positions, axis_stride, old_positions, old_axis_stride, V
        )
    return cos_1, -sin_1, sin_2, cos_2


@triton.jit
def turn(matrix: tl.tuple, x: tl.tuple, TRANSPOSE: tl.constexpr) -> tl.tuple:
    if TRANSPOSE:
        into_1, into_2 = matrix[2], matrix[1]
    else:
        into_1, into_2 = matrix[1], matrix[2]
    return tl.fma(x[0], matrix[0], x[1] * into_1), tl.fma(x[1], matrix[3], x[0] * into_2), x[2]


@triton.jit
def _phase(
    column: tl.tensor, scale: tl.tensor, at: tl.tensor, axis_stride: tl.tensor, V: tl.constexpr
) -> tl.tuple:
    """The phases, and the scale, which becomes NaN for a position that no phase can stand for."""
    if V.several_axes:
        position = tl.load(at + tl.load(column + 2 * V.pairs) * axis_stride)
    else:
        position = tl.load(at)
    if position.dtype.is_floating():
        countable = tl.abs(position) < 2.0**63
        position = tl.where(countable, position, 0.0)
        whole = position.to(tl.int64)
        fraction = ((position - whole.to(position.dtype)) * _FRACTION_STEPS).to(tl.int64)
        phase = whole * tl.load(column) + fraction * tl.load(column + V.pairs)
        scale = tl.where(countable, scale, float("nan"))
    else:
        phase = position.to(tl.int64) * tl.load(column)
    return phase, scale


@triton.jit
def _cos_sin(
    column: tl.tensor,
    scale: tl.tensor,
    positions: tl.tensor,
    axis_stride: tl.tensor,
    old_positions: tl.tensor,
    old_axis_stride: tl.tensor,
    V: tl.constexpr,
) -> tl.tuple:
    """Whole and quarter turns drop out of the phase exactly, as integers."""
    phase, factor = _phase(column, scale, positions, axis_stride, V)
    if old_positions is not None:
        origin, factor = _phase(column, factor, old_positions, old_axis_stride, V)
        phase -= origin
    quarter = ((phase + 2**61) >> 62).to(tl.int32)
    x = ((phase << 2) >> 32).to(tl.int32).to(tl.float32) * _RADIANS_PER_STEP

    # Taylor series, for at most an eighth of a turn. tl.sin would bring a slow path and a stack.
    square = x * x
    odd = tl.fma(tl.fma(tl.fma(square, 1 / 362880, -1 / 5040), square, 1 / 120), square, -1 / 6)
    even = tl.fma(tl.fma(tl.fma(square, -1 / 3628800, 1 / 40320), square, -1 / 720), square, 1 / 24)
    sin = tl.fma(x * square, odd, x) * factor
    cos = tl.fma(tl.fma(even, square, -0.5), square, 1.0) * factor
    swapped = (quarter & 1) != 0
    cos, sin = tl.where(swapped, -sin, cos), tl.where(swapped, cos, sin)
    opposite = (quarter & 2) != 0
    return tl.where(opposite, -cos, cos)[None, :], tl.where(opposite, -sin, sin)[None, :]
