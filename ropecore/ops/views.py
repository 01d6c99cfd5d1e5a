"""Passes the tensors that an operator writes as their bases, with the views described in numbers.

Inductor (torch 2.11 to 2.14) rebuilds a mutating operator's views wrongly, and silently: it ignores
a change of dtype, loses the offset of a slice whose clone it has dropped, and takes a symbolic
offset for 0. It passes a whole base rightly and without a copy, so the operator makes the views.
"""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from ropecore.kernels.operands import Operands
from ropecore.kernels.shapes import DATA_DTYPES, FLOAT8_DTYPES
from ropecore.ops.torch_private import base_of, is_functional

# Exported programs hold indices into this, so it may only grow at its end.
_DTYPES = (*DATA_DTYPES, *FLOAT8_DTYPES)


def as_bases(x: Operands) -> tuple[Operands, list[int]]:
    """The operands with bases in place of the written views, and the numbers that restore those.

    For each written operand, these are: its index in the record and that of its base, its rank and
    dtype, its offset from the base in bytes, its shape and strides, and the strides of the base.
    A base is passed once, or Inductor might compute it twice.
    """
    bases: dict[str, Tensor | None] = {}
    numbers = []
    for name, view in x.written():
        if not is_functional(view):  # Nothing will rebuild it, and a tracer may not know its base.
            continue
        base = base_of(view)
        owner = next((other for other, each in bases.items() if each is base), name)
        bases[name] = base if owner == name else None
        numbers += [Operands._fields.index(name), Operands._fields.index(owner)]
        offset = view.storage_offset() * view.itemsize - base.storage_offset() * base.itemsize
        numbers += [view.dim(), _DTYPES.index(view.dtype), offset]
        numbers += [*view.shape, *view.stride(), *base.stride()]
    return x._replace(**bases), numbers


@contextlib.contextmanager
def restored(x: Operands, numbers: Sequence[int]) -> Iterator[Operands]:
    """The inverse of `as_bases`, for real tensors."""
    views: dict[str, Tensor] = {}
    # A compiler may give a base other strides than it traced. Then a copy is written instead.
    copies: dict[int, Tensor] = {}
    left = iter(numbers)
    for index in left:
        owner, rank, dtype_index, offset = islice(left, 4)
        name, base, dtype = Operands._fields[index], x[owner], _DTYPES[dtype_index]
        shape, strides, traced = (tuple(islice(left, n)) for n in (rank, rank, base.dim()))
        if base.stride() != traced and _steps(base, base.stride()) != _steps(base, traced):
            if owner not in copies:
                copies[owner] = base.new_empty_strided(base.shape, traced).copy_(base)
            base = copies[owner]
        start = (base.storage_offset() * base.itemsize + offset) // dtype.itemsize
        if base.dtype == dtype:
            views[name] = base.as_strided(shape, strides, start)
        else:
            empty = torch.empty(0, dtype=dtype, device=base.device)
            views[name] = empty.set_(base.untyped_storage(), start, shape, strides)
    yield x._replace(**views)
    for owner, copy in copies.items():
        x[owner].copy_(copy)


def _steps(x: Tensor, strides: Sequence[int]) -> list[int]:
    return [stride for size, stride in zip(x.shape, strides, strict=True) if size > 1]
