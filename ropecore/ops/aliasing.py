"""Makes a compiled graph depend on how its inputs share memory.

torch merges inputs that interleave with a written one into their base, and makes them again where
it found them, with no guard: the next layer's views of a cache would write into the first layer's.
And a graph that copies its operands would hide their overlaps from the kernel's checks.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

from torch import Tensor

from ropecore.kernels import memory
from ropecore.kernels.operands import TensorLayout
from ropecore.ops import torch_private


@torch_private.run_while_tracing
def guard_inputs() -> None:
    """Call this right after a mutating operator, while Dynamo traces."""
    torch_private.guard_when_traced(_sharing_test)


def _sharing_test(examples: Sequence[Tensor], written: set[int]) -> Any:
    constant = [[isinstance(n, int) for n in _place(x)] for x in examples]
    offsets = {i: examples[i].storage_offset() for i in written if constant[i][0]}
    offsets = {index: offset for index, offset in offsets.items() if offset > 0}

    def test(*inputs: Tensor) -> list[Any]:
        # Inductor's copy of an input starts as far before it as the traced one lay in its storage.
        room = [min(inputs[index].storage_offset(), offset) for index, offset in offsets.items()]
        return room + _sharing(inputs, constant, written)

    return test


def _sharing(inputs: Sequence[Tensor], constant: list[list[bool]], written: set[int]) -> list[int]:
    """Numbers that are equal wherever one graph is right. Mostly there are none."""
    groups: dict[int, list[int]] = {}
    for index, x in enumerate(inputs):
        groups.setdefault(torch_private.storage_address(x), []).append(index)
    numbers = []
    for group in groups.values():
        if len(group) == 1 or written.isdisjoint(group):
            continue
        views = [inputs[index] for index in group]
        overlaps = _overlaps(*((x.shape, x.stride(), x.dtype, x.storage_offset()) for x in views))
        if overlaps is not None:
            numbers += [len(group), *group, len(overlaps), *overlaps]
            for index, x in zip(group, views, strict=True):
                numbers += [n for n, kept in zip(_place(x), constant[index], strict=False) if kept]
    return numbers


def _place(x: Tensor) -> list[Any]:
    """Where a view lies, and the layout of what torch takes for its base."""
    base = torch_private.autograd_base(x)
    if base is None:
        return [x.storage_offset(), x.untyped_storage().nbytes()]
    return [x.storage_offset(), base.dim(), base.storage_offset(), *base.shape, *base.stride()]


@lru_cache(maxsize=256)
def _overlaps(*views: Any) -> list[int] | None:
    """The pairs that share bytes, with their distances. None if no two views even interleave."""
    layouts = [TensorLayout(shape, strides, dtype, None) for shape, strides, dtype, _ in views]
    starts = [offset * dtype.itemsize for *_, dtype, offset in views]
    found, interleave = [], False
    for i, j in combinations(range(len(views)), 2):
        distance = starts[j] - starts[i]
        if -memory.extent(layouts[j]) < distance < memory.extent(layouts[i]):
            interleave = True
            found += [i, j, distance] if memory.overlap(layouts[i], layouts[j], distance) else []
    return found if interleave else None
