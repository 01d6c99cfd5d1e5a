"""Hands a geometry to the C kernel."""

import math
import os
import struct
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ropecore.errors import RopeError, TensorError, show
from ropecore.extension import load_extension
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Geometry
from ropecore.kernels.operands import Norm, Operands
from ropecore.kernels.values import check_values
from ropecore.spec import RotarySpec, pair_channels

# Fastest first.
INSTRUCTION_SETS = ("avx512", "avx2", "portable")
# In the order of the enums in csrc/job.h, after the entries for "absent" and "no norm".
_TYPES = (
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int32),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, None),
)
_NORMS = ("", "rms", "layer")
_NO_NORM = Norm(0.0, "", 0.0, False, False)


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
    launch = partial(extension.run, job, torch.get_num_threads, _refuse)
    if geometry.views.old_positions is None:
        return launch

    def shift(operands: Sequence[Any], arguments: bytes) -> None:
        check_values(Operands(*operands))  # The C code does not look for repeated slots.
        launch(operands, arguments)

    return shift


def pack(spec: RotarySpec, geometry: Geometry) -> tuple[bytes, "array[float]", "array[int]"]:
    """The arguments of `job_create` in csrc/job.h."""
    words: list[int] = []
    for view in (*geometry.views, None):
        if view is None:
            words += [0] * 10
        else:
            size, given = view.dtype.itemsize if view.dtype else 0, len(view.varying)
            words += [_TYPES.index(view.dtype) + 1, size, *view.shape]
            words += [0] * given + [stride * size for stride in view.strides[given:]]
    norm, ntk = geometry.norm or _NO_NORM, spec.dynamic_ntk
    words += [_TYPES.index(geometry.dtype) + 1, geometry.in_place, geometry.transpose]
    words += [spec.head_dim, spec.offset, len(spec.inv_freq), spec.blocks]
    words += [spec.pairing == "adjacent", spec.num_axes, 1 + len(spec.steps)]
    words += [_NORMS.index(norm.kind) if norm.only in (None, side) else 0 for side in "qk"]
    words += [norm.across_heads, norm.after_rotation]
    growth = (ntk.trained_length, ntk.factor) if ntk else (math.inf, 1)
    shape = struct.pack(f"{len(words)}q4d", *words, norm.eps, norm.weight_offset, *growth)
    first, second = pair_channels(spec)
    stages = array("d", (0, spec.scale, *first.inv_freq, *second.inv_freq))
    for step in spec.steps:
        stages.extend((step.above, step.scale, *step.inv_freq, *step.inv_freq))
    return shape, stages, array("q", (*first.axes, *second.axes))


def _refuse(operands: Sequence[Any]) -> None:
    """Name the bad slot or scale that the C code has found."""
    check_values(Operands(*operands))
    raise TensorError("The slots or a scale were invalid, and changed during the call.")
