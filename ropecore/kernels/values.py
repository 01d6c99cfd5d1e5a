"""Checks of the values in slots and scales. Only a CPU can make them without waiting."""

import math

from torch import Tensor

from ropecore.errors import TensorError
from ropecore.kernels.operands import SCALES, Operands
from ropecore.kernels.shapes import check_scale


def check_values(operands: Operands) -> None:
    for name in SCALES:
        if isinstance(scale := getattr(operands, name), Tensor) and scale.is_cpu:
            for value in scale.flatten().tolist():
                check_scale(name, value)
    slots = operands.slots
    if slots is None or not slots.is_cpu or not slots.numel():
        return
    is_shift = operands.old_positions is not None
    count = math.prod((operands.k if is_shift else operands.k_cache).shape[:-2])
    if (largest := slots.max().item()) >= count:
        raise TensorError(f"slots hold {largest}, but the cache has only {count} slots.")
    if is_shift:
        named, times = slots[slots >= 0].unique(return_counts=True)
        if repeated := named[times > 1][:1].tolist():
            raise TensorError(
                f"slots hold {repeated[0]} more than once, which would shift it twice."
            )
