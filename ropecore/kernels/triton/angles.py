"""A token's 2x2 matrices, from fixed-point phases."""

# mypy: allow-untyped-decorators, disable-error-code="assignment"

import math

import triton
import triton.language as tl

from ropecore.kernels.phase import FRACTION_BITS

_FRACTION_STEPS = tl.constexpr(2.0**FRACTION_BITS)
_RADIANS_PER_STEP = tl.constexpr(math.pi / 2 / 2**32)


# fmt: off
@triton.jit
def frequencies_at(
    at: tl.tuple, constants: tl.tensor, peak: tl.tensor,
    lengths: tl.tensor, lengths_batch: tl.tensor, lengths_token: tl.tensor, V: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """The table of the last step that the sequence has passed, and log2 of dynamic NTK's stretch.

    See `constants.py` for a table's rows.
    """
    SIZE: tl.constexpr = 7 * V.k.pairs + 2
    table, stretch = constants, 0.0
    if lengths is not None:
        last = tl.load(lengths + at[0] * lengths_batch + at[1] * lengths_token).to(tl.int64)
        last = tl.maximum(last, 0) - 1
    elif peak is not None:
        last = tl.load(peak)
    for step in tl.static_range(1, V.steps + 1):
        passed = last > tl.load(constants + (step + 1) * SIZE - 1) - 1
        table = tl.where(passed, constants + step * SIZE, table)
    if V.ntk is not None:
        beyond = last.to(tl.float64) - tl.full((), V.ntk.trained_length - 1, tl.float64)
        stretch = tl.full((), 0, tl.float64)
        if beyond > 0:
            slope = tl.full((), V.ntk.factor / V.ntk.trained_length, tl.float64)
            stretch = tl.log2(slope * tl.minimum(beyond, 2.0**63) + 1)
    return table, stretch


@triton.jit
def matrices(
    frequencies: tl.tuple, positions: tl.tuple, old_positions: tl.tuple, V: tl.constexpr
) -> tl.tuple:
    """For each block of pairs, the four entries by rows. They count from any old positions.

    Positions are the address of the token's, and the stride of their axes.
    """
    entries = ()
    for i in tl.static_range(len(V.k.columns)):
        pair = tl.minimum(V.k.columns[i][0] + tl.arange(0, V.k.columns[i][1]), V.k.pairs - 1)
        cos_1, sin_1 = _cos_sin(frequencies, pair, 0, positions, old_positions, V)
        cos_2, sin_2 = cos_1, sin_1
        if V.split_pairs:
            cos_2, sin_2 = _cos_sin(frequencies, pair, 3, positions, old_positions, V)
        entries += (cos_1, -sin_1, sin_2, cos_2)
    return entries


@triton.jit
def turn(matrix: tl.tuple, x: tl.tuple, TRANSPOSE: tl.constexpr, S: tl.constexpr) -> tl.tuple:
    tile = ()
    for i in tl.static_range(len(x)):
        if S.parts[i].kind == "first":
            tile += _turn_pairs(matrix, 4 if S.parts[i].start else 0, x[i], x[i + 1], TRANSPOSE)
        elif S.parts[i].kind == "rest":
            tile += (x[i],)
    return tile


@triton.jit
def _turn_pairs(
    matrix: tl.tuple, AT: tl.constexpr, x_1: tl.tensor, x_2: tl.tensor, TRANSPOSE: tl.constexpr
) -> tl.tuple:
    into_1, into_2 = matrix[AT + 1], matrix[AT + 2]
    if TRANSPOSE:
        into_1, into_2 = into_2, into_1
    return tl.fma(x_1, matrix[AT], x_2 * into_1), tl.fma(x_2, matrix[AT + 3], x_1 * into_2)


# fmt: off
@triton.jit
def _phase(
    frequencies: tl.tuple, pair: tl.tensor, ROW: tl.constexpr, positions: tl.tuple,
    scale: tl.tensor, V: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """The phases, and the scale, which becomes NaN for a position that no phase can stand for."""
    column = frequencies[0] + ROW * V.k.pairs + pair
    if V.several_axes:
        position = tl.load(positions[0] + tl.load(column + 2 * V.k.pairs) * positions[1])
    else:
        position = tl.load(positions[0])
    if position.dtype.is_floating():
        countable = tl.abs(position) < 2.0**63
        position = tl.where(countable, position, 0.0)
        whole = position.to(tl.int64)
        fraction = ((position - whole.to(position.dtype)) * _FRACTION_STEPS).to(tl.int64)
        phase = whole * tl.load(column) + fraction * tl.load(column + V.k.pairs)
        scale = tl.where(countable, scale, float("nan"))
    else:
        phase = position.to(tl.int64) * tl.load(column)
    if V.ntk is not None:  # noqa: SIM102  (the first test is made when compiling)
        if frequencies[1] != 0:  # No table holds these frequencies, so they take float64.
            rate = tl.load(frequencies[0] + 6 * V.k.pairs + pair).to(tl.float64, bitcast=True)
            slope = -frequencies[1] / (V.k.pairs - 1 if V.k.pairs > 1 else 1)
            turns = position.to(tl.float64) * rate * tl.exp2(slope * pair.to(tl.float64))
            phase = ((turns - tl.floor(turns)) * 2.0**62).to(tl.int64) << 2
    return phase, scale


# fmt: off
@triton.jit
def _cos_sin(
    frequencies: tl.tuple, pair: tl.tensor, ROW: tl.constexpr, positions: tl.tuple,
    old_positions: tl.tuple, V: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """Whole and quarter turns drop out of the phase exactly, as integers."""
    scale = tl.load(frequencies[0] + 7 * V.k.pairs).to(tl.int32).to(tl.float32, bitcast=True)
    phase, factor = _phase(frequencies, pair, ROW, positions, scale, V)
    if old_positions is not None:
        origin, factor = _phase(frequencies, pair, ROW, old_positions, factor, V)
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
