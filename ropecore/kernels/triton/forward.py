"""The GPU kernel. A program is one warp: it finds a token's angles, then walks tiles of its heads.

Only Triton's builtins are called: library functions cannot run under the interpreter unless it was
on when Triton was imported. Every multiply-add is written out, and the launcher forbids fusing
others, so all compiled variants give the same bits.
"""

# mypy: allow-untyped-decorators

import math

import triton
import triton.language as tl

from ropecore.kernels.phase import FRACTION_BITS

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_FRACTION_STEPS = tl.constexpr(2.0**FRACTION_BITS)
_RADIANS_PER_STEP = tl.constexpr(math.pi / 2 / 2**32)

# Triton would compile again whenever one of these became 1 or a multiple of 16.
_VARYING = ["positions", "token_count", "tokens", "q_heads", "k_heads"]
_VARYING += [f"position_{dim}" for dim in ("axis", "batch", "token")]
_VARYING += [f"{x}_{dim}" for x in ("q", "k", "qo", "ko") for dim in ("batch", "token", "head")]


# fmt: off
@triton.jit(do_not_specialize=_VARYING)
def rotate(
    positions: tl.tensor, q: tl.tensor, k: tl.tensor, q_out: tl.tensor, k_out: tl.tensor,
    constants: tl.tensor, scale: tl.tensor,
    token_count: tl.tensor, tokens: tl.tensor, q_heads: tl.tensor, k_heads: tl.tensor,
    position_axis: tl.tensor, position_batch: tl.tensor, position_token: tl.tensor,
    q_batch: tl.tensor, q_token: tl.tensor, q_head: tl.tensor, q_channel: tl.tensor,
    k_batch: tl.tensor, k_token: tl.tensor, k_head: tl.tensor, k_channel: tl.tensor,
    qo_batch: tl.tensor, qo_token: tl.tensor, qo_head: tl.tensor, qo_channel: tl.tensor,
    ko_batch: tl.tensor, ko_token: tl.tensor, ko_head: tl.tensor, ko_channel: tl.tensor,
    UNIT: tl.constexpr, HEAD_DIM: tl.constexpr, OFFSET: tl.constexpr, PAIRS: tl.constexpr,
    ADJACENT: tl.constexpr, AXIS_MAPS: tl.constexpr, IN_PLACE: tl.constexpr,
    TRANSPOSE: tl.constexpr, TILE_HEADS: tl.constexpr, TILE_PAIRS: tl.constexpr,
) -> None:
    # fmt: on
    """The grid's first two dimensions number the tokens, and its third shares out their heads.

    Batch, token and head strides count `UNIT` elements, which proves the alignment of every head.
    `constants` has a row each for the phases of whole and fractional steps and for the axes of
    first and second channels. `AXIS_MAPS` says how many of those last two matter.
    """
    index = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    if index >= token_count:
        return
    batch = index // tokens
    token = index - batch * tokens
    positions += batch * position_batch + token * position_token
    q += (batch * q_batch + token * q_token) * UNIT
    k += (batch * k_batch + token * k_token) * UNIT
    q_out += (batch * qo_batch + token * qo_token) * UNIT
    k_out += (batch * ko_batch + token * ko_token) * UNIT
    first_head = tl.program_id(2).to(tl.int64) * TILE_HEADS
    step = tl.num_programs(2).to(tl.int64) * TILE_HEADS

    for start in range(0, PAIRS, TILE_PAIRS):
        pair = start + tl.arange(0, TILE_PAIRS)
        column = constants + tl.minimum(pair, PAIRS - 1)
        at = positions
        if AXIS_MAPS > 0:
            at = positions + tl.load(column + 2 * PAIRS) * position_axis
        cos_1, sin_1 = _waves(tl.load(at), column, scale, PAIRS)
        cos_2, sin_2 = cos_1, sin_1
        if AXIS_MAPS > 1:
            at = positions + tl.load(column + 3 * PAIRS) * position_axis
            cos_2, sin_2 = _waves(tl.load(at), column, scale, PAIRS)
        matrix = (cos_1, sin_2, -sin_1, cos_2) if TRANSPOSE else (cos_1, -sin_1, sin_2, cos_2)

        # k's tiles are dealt out after q's, so that few tokens still give each program work.
        head = _rotate_heads(
            (q, q_head, q_channel), (q_out, qo_head, qo_channel), q_heads, first_head, step,
            matrix, start, UNIT, HEAD_DIM, OFFSET, PAIRS, ADJACENT, IN_PLACE, TILE_HEADS, TILE_PAIRS
        )  # fmt: skip
        head -= (q_heads + TILE_HEADS - 1) // TILE_HEADS * TILE_HEADS
        _rotate_heads(
            (k, k_head, k_channel), (k_out, ko_head, ko_channel), k_heads, head, step,
            matrix, start, UNIT, HEAD_DIM, OFFSET, PAIRS, ADJACENT, IN_PLACE, TILE_HEADS, TILE_PAIRS
        )  # fmt: skip


@triton.jit
def _waves(
    position: tl.tensor, column: tl.tensor, scale: tl.tensor, PAIRS: tl.constexpr
) -> tl.tensor:
    """Scaled cos and sin. Whole and quarter turns drop out of the phase exactly, as integers."""
    if position.dtype.is_floating():
        countable = tl.abs(position) < 2.0**63
        position = tl.where(countable, position, 0.0)
        whole = position.to(tl.int64)
        fraction = ((position - whole.to(position.dtype)) * _FRACTION_STEPS).to(tl.int64)
        phase = whole * tl.load(column) + fraction * tl.load(column + PAIRS)
        scale = tl.where(countable, scale, float("nan"))
    else:
        phase = position.to(tl.int64) * tl.load(column)
    quarter = ((phase + 2**61) >> 62).to(tl.int32)
    x = ((phase << 2) >> 32).to(tl.int32).to(tl.float32) * _RADIANS_PER_STEP

    # Taylor series, for at most an eighth of a turn. tl.sin would bring a slow path and a stack.
    square = x * x
    odd = tl.fma(tl.fma(tl.fma(square, 1 / 362880, -1 / 5040), square, 1 / 120), square, -1 / 6)
    even = tl.fma(tl.fma(tl.fma(square, -1 / 3628800, 1 / 40320), square, -1 / 720), square, 1 / 24)
    sin = tl.fma(x * square, odd, x) * scale
    cos = tl.fma(tl.fma(even, square, -0.5), square, 1.0) * scale
    swapped = (quarter & 1) != 0
    cos, sin = tl.where(swapped, -sin, cos), tl.where(swapped, cos, sin)
    opposite = (quarter & 2) != 0
    return tl.where(opposite, -cos, cos)[None, :], tl.where(opposite, -sin, sin)[None, :]


# fmt: off
@triton.jit
def _rotate_heads(
    source: tl.tuple, target: tl.tuple, heads: tl.tensor, head: tl.tensor, step: tl.tensor,
    matrix: tl.tuple, start: tl.tensor,
    UNIT: tl.constexpr, HEAD_DIM: tl.constexpr, OFFSET: tl.constexpr, PAIRS: tl.constexpr,
    ADJACENT: tl.constexpr, IN_PLACE: tl.constexpr, TILE_HEADS: tl.constexpr,
    TILE_PAIRS: tl.constexpr,
) -> tl.tensor:
    # fmt: on
    """Rotate pairs from `start` on, in the tiles at `head`, `head + step`... Return the next one.

    `source` and `target` each hold a token's address and the strides of its heads and channels.
    """
    if ADJACENT:  # Loads with a stride of 2 are scalar, so pairs are split in registers.
        within = 2 * start + tl.arange(0, 2 * TILE_PAIRS)[None, :]
        exists = within < 2 * PAIRS
    else:
        within = start + tl.arange(0, TILE_PAIRS)[None, :]
        exists = within < PAIRS
    channel = OFFSET + within.to(tl.int64)

    while head < heads:
        tile = head + tl.arange(0, TILE_HEADS)[:, None]
        reads = source[0] + tile * source[1] * UNIT
        writes = target[0] + tile * target[1] * UNIT
        mask = (tile < heads) & exists
        x = tl.load(reads + channel * source[2], mask)
        if ADJACENT:
            x_1, x_2 = tl.split(tl.reshape(x, (TILE_HEADS, TILE_PAIRS, 2)))
            y_1, y_2 = _multiply(matrix, x_1, x_2)
            y = tl.reshape(tl.join(y_1, y_2), (TILE_HEADS, 2 * TILE_PAIRS))
            tl.store(writes + channel * target[2], y, mask)
        else:
            y_1, y_2 = _multiply(matrix, x, tl.load(reads + (channel + PAIRS) * source[2], mask))
            tl.store(writes + channel * target[2], y_1, mask)
            tl.store(writes + (channel + PAIRS) * target[2], y_2, mask)

        if not IN_PLACE and start == 0:
            ends = (reads, source[2]), (writes, target[2])
            if OFFSET > 0:
                _copy(*ends, tile < heads, 0, OFFSET, 2 * TILE_PAIRS)
            if OFFSET + 2 * PAIRS < HEAD_DIM:
                _copy(*ends, tile < heads, OFFSET + 2 * PAIRS, HEAD_DIM, 2 * TILE_PAIRS)
        head += step
    return head


@triton.jit
def _copy(
    source: tl.tuple,
    target: tl.tuple,
    exists: tl.tensor,
    START: tl.constexpr,
    STOP: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Copy channels that do not rotate. Each end is a tile's addresses and its channel stride."""
    for first in range(START, STOP, WIDTH):
        channel = first + tl.arange(0, WIDTH)[None, :]
        mask = exists & (channel < STOP)
        x = tl.load(source[0] + channel.to(tl.int64) * source[1], mask)
        tl.store(target[0] + channel.to(tl.int64) * target[1], x, mask)


@triton.jit
def _multiply(matrix: tl.tuple, x_1: tl.tensor, x_2: tl.tensor) -> tl.tensor:
    """The matrix times each pair, computed in float32 and rounded once, to nearest even."""
    BY_BITS: tl.constexpr = INTERPRETED and x_1.dtype == tl.bfloat16
    if BY_BITS:  # The interpreter's own conversions truncate, and lose subnormals.
        a = (x_1.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
        b = (x_2.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    else:
        a, b = x_1.to(tl.float32), x_2.to(tl.float32)
    y_1, y_2 = tl.fma(a, matrix[0], b * matrix[1]), tl.fma(b, matrix[3], a * matrix[2])
    if BY_BITS:
        y_1, y_2 = _round_to_bfloat16(y_1), _round_to_bfloat16(y_2)
    return y_1.to(x_1.dtype), y_2.to(x_1.dtype)


@triton.jit
def _round_to_bfloat16(x: tl.tensor) -> tl.tensor:
    bits = x.to(tl.uint32, bitcast=True)
    rounded = tl.where(x == x, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
    return rounded.to(tl.uint16).to(tl.bfloat16, bitcast=True)
