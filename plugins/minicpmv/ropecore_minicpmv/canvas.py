"""Lays one frame out: its slices tile a canvas, and its thumbnail is stretched over that."""

import numpy as np
from numpy.typing import NDArray

from .frames import Crop, Frame

Columns = NDArray[np.int64]


def draw(frame: Frame, origin: int) -> tuple[Columns, int]:
    """The positions of a frame's tokens, markers included, and the canvas's longer side."""
    thumbnail, rows = frame.thumbnail, frame.rows
    tile = rows[0][0] if rows else thumbnail
    height = tile.height * (len(rows) or 1)
    width = tile.width * (len(rows[0]) if rows else 1)
    # Time stays at the origin, and so do the markers and newlines that are not pinned below.
    columns = np.zeros((3, frame.stop - frame.start), np.int64)

    def pin(token: int, y: int, x: int, count: int = 1) -> None:
        at = token - frame.start
        columns[1, at : at + count] = y
        columns[2, at : at + count] = x

    def spread(crop: Crop, ys: Columns, xs: Columns) -> None:
        tokens = slice(crop.start - frame.start, crop.stop - frame.start)
        columns[1, tokens].reshape(crop.height, crop.width)[:] = ys[:, None]
        columns[2, tokens].reshape(crop.height, crop.width)[:] = xs

    outside = -1 if origin else 0
    pin(frame.start, outside, outside)
    spread(thumbnail, _stretched(thumbnail.height, height), _stretched(thumbnail.width, width))
    pin(thumbnail.stop, height, width)
    for index, row in enumerate(rows):
        top = index * tile.height
        if index:  # The newline that ends a row sits just past that row's right edge.
            newline = rows[index - 1][-1].stop + 1
            pin(newline, top - 1, width, count=row[0].start - 1 - newline)
        for left, crop in zip(range(0, width, tile.width), row, strict=True):
            pin(crop.start - 1, top, left)
            spread(crop, np.arange(top, top + crop.height), np.arange(left, left + crop.width))
            pin(crop.stop, top + crop.height - 1, left + crop.width - 1)
    columns += origin
    return columns, max(height, width)


def _stretched(count: int, size: int) -> Columns:
    """`count` evenly spaced coordinates from 0 to `size - 1`, rounded."""
    index = np.arange(count, dtype=np.int64)
    if count in (1, size):
        return index
    # In float32, and from both ends, as torch.linspace: float64 rounds some halves the other way.
    step = np.float32(size - 1) / np.float32(count - 1)
    travelled = index.astype(np.float32) * step
    exact = np.where(index < count // 2, travelled, np.float32(size - 1) - travelled[::-1])
    return exact.round().astype(np.int64)
