"""Launches for specs whose frequencies follow the length of the sequence."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ropecore.errors import RopeError
from ropecore.kernels.angles import like_length
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Dims, Geometry, View
from ropecore.kernels.operands import Operands
from ropecore.kernels.shapes import sequence_length
from ropecore.spec import RotarySpec

Prepare = Callable[[RotarySpec, Geometry], Launch]
_PEAK = Operands._fields.index("peak")


def on_host(prepare: Prepare, spec: RotarySpec, geometry: Geometry) -> Launch:
    """Read the largest position, and launch the fixed spec for it. On a GPU, this waits."""
    geometry = geometry._replace(views=geometry.views._replace(peak=None))
    is_cuda = geometry.device.type == "cuda"
    at_length = lru_cache(maxsize=len(spec.steps) + 2)(
        lambda n: prepare(spec.at_length(n), geometry)
    )

    def launch(operands: Sequence[Any], words: bytes) -> None:
        if is_cuda and torch.cuda.is_current_stream_capturing():
            raise RopeError(
                "This layer's frequencies follow the largest position, which cannot be read while "
                "a CUDA graph is being captured. Pass fixed_length to load or get_rope."
            )
        length = sequence_length(_peak(operands).item())
        at_length(like_length(spec, length))(operands, words)

    return launch


def on_device(prepare: Prepare, spec: RotarySpec, geometry: Geometry) -> Launch:
    """Let the kernel find the frequencies, so that nothing waits for the device."""
    if geometry.views.peak is not None:
        return prepare(spec, geometry)
    view = View(Dims(1, 1, 1, 1), Dims(0, 0, 0, 0), geometry.views.positions.dtype)
    with_peak = prepare(spec, geometry._replace(views=geometry.views._replace(peak=view)))

    def launch(operands: Sequence[Any], words: bytes) -> None:
        peak, changed = _peak(operands), bytearray(words)
        struct.pack_into("Q", changed, 8 * _PEAK, peak.data_ptr())
        with_peak(Operands(*operands)._replace(peak=peak), bytes(changed))

    return launch


def _peak(operands: Sequence[Any]) -> Tensor:
    given: Tensor | None = operands[_PEAK] if len(operands) > _PEAK else None
    positions: Tensor = operands[0]
    return given if given is not None else positions if positions.numel() == 1 else positions.max()
