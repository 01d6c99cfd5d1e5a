"""One description for every accepted layout, so that kernels need no views of the tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ropecore.kernels.shapes import Described, check_call
from ropecore.spec import RotarySpec


class Strides(NamedTuple):
    """In elements."""

    batch: int
    token: int
    head: int
    channel: int


class Operand(NamedTuple):
    """q or k, seen as `[batch, tokens, heads, head_dim]`."""

    heads: int
    strides: Strides
    out_strides: Strides


class Geometry(NamedTuple):
    batch: int
    tokens: int
    q: Operand
    k: Operand
    position_strides: tuple[int, int, int]  # of axis, batch and token; 0 where they are shared
    position_dtype: torch.dtype
    dtype: torch.dtype
    device: torch.device
    in_place: bool
    transpose: bool  # apply the transposed matrix, as the backward pass does


_ABSENT = Operand(0, Strides(0, 0, 0, 1), Strides(0, 0, 0, 1))


def describe(
    spec: RotarySpec,
    positions: Described,
    q: Described,
    k: Described | None,
    out_strides: tuple[Sequence[int], Sequence[int]] | None,
    heads_first: bool,
    transpose: bool,
) -> Geometry:
    """Check a call and describe it. Without `out_strides`, it is in place."""
    has_axis = check_call(spec, positions, q, k, heads_first)

    def operand(x: Described, index: int) -> Operand:
        heads = x.shape[1] // spec.head_dim if len(x.shape) == 2 else x.shape[-2 - heads_first]
        read = _used(x.shape, x.strides)
        written = _used(x.shape, out_strides[index]) if out_strides else read
        return Operand(heads, *(_strides(s, spec.head_dim, heads_first) for s in (read, written)))

    shared = _used(positions.shape, positions.strides)
    axis_stride = shared.pop(0) if has_axis else 0
    return Geometry(
        batch=q.shape[0] if len(q.shape) == 4 else 1,
        tokens=positions.shape[-1],
        q=operand(q, 0),
        k=_ABSENT if k is None else operand(k, 1),
        position_strides=(axis_stride, shared[0] if len(shared) == 2 else 0, shared[-1]),
        position_dtype=positions.dtype,
        dtype=q.dtype,
        device=q.device,
        in_place=out_strides is None,
        transpose=transpose,
    )


def _used(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The stride of a dimension without a second element is arbitrary. As 0, it broadcasts."""
    return [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]


def _strides(strides: Sequence[int], head_dim: int, heads_first: bool) -> Strides:
    if len(strides) == 2:
        return Strides(0, strides[0], strides[1] * head_dim, strides[1])
    batch, outer, inner, channel = (0, *strides)[-4:]
    return Strides(batch, *((inner, outer) if heads_first else (outer, inner)), channel)
