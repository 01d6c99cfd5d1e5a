"""Loads, stores and arithmetic on a tile: some whole heads of one token.

A tile is a tuple of tensors, one for each `Part` of its `Side`, `S`. Lanes without a channel
hold 0. `rows` holds the address of the token's first head, and the strides of heads and channels.
`span` holds the tile's first head, and the end of the heads that exist.

Only Triton's builtins are called: library functions cannot run under the interpreter unless it was
on when Triton was imported. Every multiply-add is written out, and the launcher forbids fusing
others, so the rotation has the same bits in all compiled variants.
"""

# mypy: allow-untyped-decorators, disable-error-code="assignment"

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
def rows_of(x: tl.tuple, at: tl.tuple, V: tl.constexpr) -> tl.tuple:
    """`x` holds an address, and the strides of its batch, tokens, heads and channels.

    Dividing by the unit and multiplying again shows the compiler the alignment.
    """
    units = at[0] * (x[1] // V.unit) + at[1] * (x[2] // V.unit)
    return x[0] + units * V.unit, x[3] // V.unit * V.unit, x[4]


@triton.jit
def rows_at(address: tl.tensor, HEAD: tl.constexpr, CHANNEL: tl.constexpr) -> tl.tuple:
    return address, tl.full((), HEAD, tl.int64), tl.full((), CHANNEL, tl.int64)


@triton.jit
def heads_of(span: tl.tuple, P: tl.constexpr) -> tl.tuple:
    head = span[0] + (P.head + tl.arange(0, P.heads)[:, None]).to(tl.int64)
    return head, head < span[1]


@triton.jit
def _lanes(rows: tl.tuple, span: tl.tuple, P: tl.constexpr, S: tl.constexpr) -> tl.tuple:
    """A part's addresses, and which of them exist."""
    index = P.start + tl.arange(0, P.width)[None, :]
    channel, exists = index, index < P.count
    if P.kind == "rest":
        if S.offset == 0:
            channel += 2 * S.pairs
        elif S.offset < S.rest:
            channel += (index >= S.offset).to(tl.int32) * (2 * S.pairs)
    elif S.gap == 1:  # Loads with a stride of 2 are scalar, so pairs are split in registers.
        index = 2 * P.start + tl.arange(0, 2 * P.width)[None, :]
        channel, exists = S.offset + index, index < 2 * P.count
    else:
        channel += S.offset + (S.gap if P.kind == "second" else 0)
        if S.gap < S.pairs:
            channel += index // S.gap * S.gap
    head, live = heads_of(span, P)
    return rows[0] + head * rows[1] + channel.to(tl.int64) * rows[2], live & exists


@triton.jit
def load(rows: tl.tuple, span: tl.tuple, S: tl.constexpr) -> tl.tuple:
    tile = ()
    for i in tl.static_range(len(S.parts)):
        addresses, exists = _lanes(rows, span, S.parts[i], S)
        if S.gap != 1 or S.parts[i].kind == "rest":
            tile += (tl.load(addresses, exists, 0),)
        elif S.parts[i].kind == "first":
            both = tl.load(addresses, exists, 0)
            first, second = tl.split(tl.reshape(both, (S.parts[i].heads, S.parts[i].width, 2)))
            tile += (first, second)
    return tile


@triton.jit
def store(rows: tl.tuple, span: tl.tuple, x: tl.tuple, S: tl.constexpr) -> None:
    for i in tl.static_range(len(S.parts)):
        addresses, exists = _lanes(rows, span, S.parts[i], S)
        if S.gap != 1 or S.parts[i].kind == "rest":
            tl.store(addresses, x[i], exists)
        elif S.parts[i].kind == "first":
            tl.store(addresses, tl.reshape(tl.join(x[i], x[i + 1]), addresses.shape), exists)


@triton.jit
def load_parameter(
    address: tl.tensor, HEAD: tl.constexpr, CHANNEL: tl.constexpr, span: tl.tuple, S: tl.constexpr
) -> tl.tuple:
    rows = rows_at(address, HEAD, CHANNEL)
    if HEAD == 0:  # One row for all heads saves registers.
        span = 0, tl.full((), S.heads, tl.int32)
    return widened(load(rows, span, S.shared if HEAD == 0 else S))


@triton.jit
def load_weight(address: tl.tensor, span: tl.tuple, S: tl.constexpr) -> tl.tuple:
    x = load_parameter(address, S.weight[0], S.weight[1], span, S)
    return plus(x, each(S.weight_offset, S)) if S.weight_offset != 0 else x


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
    tile = ()
    for i in tl.static_range(len(x)):
        tile += (widen(x[i]),)
    return tile


@triton.jit
def narrowed(x: tl.tuple, like: tl.tensor) -> tl.tuple:
    tile = ()
    for i in tl.static_range(len(x)):
        tile += (narrow(x[i], like),)
    return tile


@triton.jit
def each(value: tl.tensor, S: tl.constexpr) -> tl.tuple:
    tile = ()
    for _i in tl.static_range(len(S.parts)):
        tile += (value,)
    return tile


@triton.jit
def plus(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    tile = ()
    for i in tl.static_range(len(x)):
        tile += (x[i] + y[i],)
    return tile


@triton.jit
def times(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    tile = ()
    for i in tl.static_range(len(x)):
        tile += (x[i] * y[i],)
    return tile


@triton.jit
def total(x: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    return tl.expand_dims(tl.reduce(x, AXIS, _sum_combine), AXIS)


@triton.jit
def mean(x: tl.tuple, span: tl.tuple, S: tl.constexpr) -> tl.tensor:
    sums = tl.full((1, 1), 0, tl.float32)
    for i in tl.static_range(len(x)):
        if S.parts[i].kind != "second":
            by_head = total(x[i] + x[i + 1] if S.parts[i].kind == "first" else x[i], 1)
            sums += total(by_head, 0) if S.across_heads else by_head
    if S.across_heads:
        sums /= span[1].to(tl.float32)
    return sums * (1 / S.head_dim)


@triton.jit
def standardized(x: tl.tuple, span: tl.tuple, eps: tl.tensor, S: tl.constexpr) -> tl.tuple:
    """x with a mean square of 1, and the factor that made it so."""
    if S.norm == "layer":
        center, centered = mean(x, span, S), ()
        for i in tl.static_range(len(x)):
            exists = S.parts[i].start + tl.arange(0, S.parts[i].width)[None, :] < S.parts[i].count
            centered += (tl.where(heads_of(span, S.parts[i])[1] & exists, x[i] - center, 0.0),)
        x = centered
    scale = tl.math.rsqrt(mean(times(x, x), span, S) + eps)
    if not S.across_heads:  # An absent head must stay 0 even without eps: backward sums the heads.
        scale = tl.where(heads_of(span, S.parts[0])[1], scale, 0.0)
    return times(x, each(scale, S)), scale
