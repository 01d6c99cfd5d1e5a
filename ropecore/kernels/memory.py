"""Answers, from shapes and strides alone, which bytes a tensor covers and whether two share any."""

import math
from functools import lru_cache
from types import SimpleNamespace

import numpy as np

from ropecore.kernels.shapes import Described

# numpy's exact test is exponential at worst. Views of real tensors take a few steps.
_MAX_WORK = 1_000_000


def extent(x: Described) -> int:
    """The number of bytes from the first element to the end of the last."""
    if 0 in x.shape:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    return (last + 1) * x.dtype.itemsize


def overlaps_itself(x: Described) -> bool:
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
def overlap(first: Described, second: Described, distance: int) -> bool:
    """Whether the two share a byte, when `second` starts `distance` bytes after `first`."""
    origin = 1 << 46  # numpy only does arithmetic on the addresses.
    try:
        arrays = _unreadable_array(first, origin), _unreadable_array(second, origin + distance)
        return bool(np.shares_memory(*arrays, max_work=_MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _unreadable_array(x: Described, address: int) -> object:
    size = x.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{size}",
        "shape": tuple(x.shape),
        "strides": tuple(stride * size for stride in x.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
