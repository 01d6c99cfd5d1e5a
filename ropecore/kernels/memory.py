"""Checks that operands lie inside their storages, and that those written share no bytes."""

import math
from collections.abc import Mapping
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
from torch import Tensor

from ropecore.errors import TensorError
from ropecore.kernels.operands import Operands, TensorLayout

# numpy's exact test is exponential at worst. Views of real tensors take a few steps.
_MAX_WORK = 1_000_000


def layouts_of(operands: Operands) -> Operands:
    """The record with a layout in place of each tensor, and 1.0 in place of each number."""
    return Operands._make(
        TensorLayout(x.shape, x.stride(), x.dtype, x.device, x.data_ptr() % 16 == 0)
        if isinstance(x, Tensor)
        else (None if x is None else 1.0)
        for x in operands
    )


def check_storages(operands: Operands, layouts: Operands) -> None:
    for name, x in operands.present():
        if isinstance(x, Tensor) and (size := extent(getattr(layouts, name))):
            # Sharded training frees a tensor's storage and keeps its shape.
            if x.storage_offset() * x.itemsize + size > x.untyped_storage().nbytes():
                raise TensorError(
                    f"{name} reaches past the end of its storage. Has that been freed?"
                )
            if not x.data_ptr():
                raise TensorError(f"{name} has no memory of its own. Pass a clone of it.")


def check_writes(layouts: Operands, addresses: Mapping[str, int]) -> None:
    """Refuse a written operand that overlaps itself, or any other operand that has an address.

    An output may be exactly its own input.
    """
    for name, x in layouts.written():
        if overlaps_itself(x):
            raise TensorError(
                f"Elements of {name} share memory (shape {list(x.shape)}, strides "
                f"{list(x.strides)}), so it cannot be written in place.{_remedy(name)}"
            )
        for other in addresses.keys() - {name} if name in addresses else ():
            y, distance = getattr(layouts, other), addresses[other] - addresses[name]
            if name == f"{other}_out" and distance == 0 and _steps(x) == _steps(y):
                continue
            if -extent(y) < distance < extent(x) and overlap(x, y, distance):
                first, second = sorted((name, other), key=Operands._fields.index)
                raise TensorError(
                    f"{first} and {second} overlap in memory, so {name} cannot be written in "
                    f"place.{_remedy(second)}"
                )


def _steps(x: TensorLayout) -> tuple[object, ...]:
    return x.dtype, *(stride for size, stride in zip(x.shape, x.strides, strict=True) if size > 1)


def _remedy(name: str) -> str:
    return " Call the layer instead." if name in ("q", "k") else ""


@lru_cache(maxsize=1024)
def extent(x: TensorLayout) -> int:
    """The number of bytes from the first element to the end of the last."""
    if 0 in x.shape:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    return (last + 1) * x.dtype.itemsize


def overlaps_itself(x: TensorLayout) -> bool:
    if 0 in x.shape:
        return False
    dims = sorted(
        (stride, size) for size, stride in zip(x.shape, x.strides, strict=True) if size > 1
    )
    reach, nested = 0, True
    for stride, size in dims:
        nested &= stride > reach
        reach += stride * (size - 1)
    if nested or math.prod(x.shape) > reach + 1:
        return not nested
    # Two elements that collide differ first in some dimension, where one of them can be at 0.
    for dim, (size, stride) in enumerate(zip(x.shape, x.strides, strict=True)):
        inner = x.shape[dim + 1 :]
        first = x._replace(shape=(1, *inner), strides=tuple(x.strides[dim:]))
        rest = first._replace(shape=(size - 1, *inner))
        if overlap(first, rest, stride * x.dtype.itemsize):
            return True
    return False


@lru_cache(maxsize=1024)
def overlap(first: TensorLayout, second: TensorLayout, distance: int) -> bool:
    """Whether the two share a byte, when `second` starts `distance` bytes after `first`."""
    origin = 1 << 46  # numpy only does arithmetic on the addresses.
    try:
        arrays = _unreadable_array(first, origin), _unreadable_array(second, origin + distance)
        return bool(np.shares_memory(*arrays, max_work=_MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _unreadable_array(x: TensorLayout, address: int) -> object:
    size = x.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{size}",
        "shape": tuple(x.shape),
        "strides": tuple(stride * size for stride in x.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
