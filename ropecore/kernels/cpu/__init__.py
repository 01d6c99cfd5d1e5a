"""Hands a geometry to the C kernel."""

import os
from array import array
from functools import partial

import torch

from ropecore.errors import RopeError, show
from ropecore.extension import load_extension
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Geometry
from ropecore.spec import RotarySpec

# Fastest first.
INSTRUCTION_SETS = ("avx512", "avx2", "portable")
# In the order of the enums in csrc/job.h.
_DATA_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_POSITION_TYPES = (torch.int64, torch.int32, torch.float32, torch.float64)


def instruction_set() -> str:
    """The fastest build that this machine runs and `ROPECORE_CPU_ISA` allows."""
    cap = os.environ.get("ROPECORE_CPU_ISA", "").strip().lower() or INSTRUCTION_SETS[0]
    if cap not in INSTRUCTION_SETS:
        raise RopeError(
            f"ROPECORE_CPU_ISA is {show(cap)}; use one of {', '.join(INSTRUCTION_SETS)}."
        )
    available = load_extension().kernel_names()
    return next(
        name for name in INSTRUCTION_SETS[INSTRUCTION_SETS.index(cap) :] if name in available
    )


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    extension = load_extension()
    job = extension.prepare(instruction_set(), *pack(spec, geometry))
    # OpenMP's own count will not do: a new Python thread starts with the default.
    return partial(extension.rotate, job, torch.get_num_threads)


def pack(
    spec: RotarySpec, geometry: Geometry
) -> tuple["array[int]", float, "array[float]", "array[int]"]:
    """The arguments of `job_create` in csrc/job.h."""
    shape = [geometry.batch, geometry.tokens]
    for operand in (geometry.q, geometry.k):
        strides = (*operand.strides, *operand.out_strides)
        shape += [operand.heads, *(stride * geometry.dtype.itemsize for stride in strides)]
    shape += [stride * geometry.position_dtype.itemsize for stride in geometry.position_strides]
    shape += [_POSITION_TYPES.index(geometry.position_dtype), _DATA_TYPES.index(geometry.dtype)]
    shape += [geometry.in_place, geometry.transpose, spec.head_dim, spec.offset, len(spec.inv_freq)]
    shape += [spec.pairing == "adjacent", spec.num_axes]
    axes = (*spec.axes, *(spec.second_axes or spec.axes))
    return array("q", shape), spec.scale, array("d", spec.inv_freq), array("q", axes)
