"""Writes described runs of tokens into an array of positions.

A run is six numbers: its first token, its first position, frames, height, width, and where its
frames' times start in the joined `times`. A text run has no frames, and `width` tokens.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ropecore.extension import load_extension
from ropecore.positions.arrays import INT64, Array

NO_TIMES = -1
_FIELDS = 6


def fill(ids: Array, runs: list[Any], times: Sequence[Array]) -> None:
    joined = np.concatenate(times) if len(times) > 1 else next(iter(times), None)
    if ids.dtype is INT64 and (native := load_extension()):
        axes, tokens = ids.shape
        native.fill_positions(ids, axes, tokens, array("q", runs), joined if times else b"")
    else:
        fill_with_numpy(ids, runs, joined)


def fill_with_numpy(ids: Array, runs: list[Any], times: Array | None) -> None:
    counting = np.arange(max(runs[2::_FIELDS] + runs[3::_FIELDS] + runs[4::_FIELDS], default=0))
    counting = counting.astype(ids.dtype, copy=False)
    for index in range(0, len(runs), _FIELDS):
        token, position, frames, height, width, times_at = runs[index : index + _FIELDS]
        origin = ids.dtype.type(position)
        if not frames:
            ids[:, token : token + width] = counting[:width] + origin
            continue
        time = counting if times is None or times_at == NO_TIMES else times[times_at:]
        block = ids[:, token : token + frames * height * width].reshape(3, frames, height, width)
        block[0] = time[:frames, None, None] + origin
        block[1] = counting[:height, None] + origin
        block[2] = counting[:width] + origin
