"""`AxialBuilder`: describe the tokens of a vision or diffusion attention, then fill one array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ropecore.errors import PromptError
from ropecore.limits import MAX_INTEGER
from ropecore.positions.arrays import Array
from ropecore.positions.axial_inputs import AxialInputs, Grid, check_token_count
from ropecore.positions.result import Positions, Windows

__all__ = ["AxialBuilder", "AxialInputs"]


class _Block(NamedTuple):
    modality: str
    start: int
    grid: Grid
    coordinates: list[Array]  # one for each axis, which broadcasts to the grid
    steps: list[Array] | None = None  # what each further column adds to them
    merge: int = 1
    window: int | None = None


class AxialBuilder:
    """Appends blocks of tokens in the attention's order. `len(builder)` counts them.

    Positions are int64, or float64 if any coordinate is floating. Tokens that do not rotate sit
    at 0. The result is allocated only by `build`, once everything is checked.
    """

    def __init__(self, inputs: AxialInputs, axes: int) -> None:
        self._inputs = inputs
        self._axes = axes
        self._blocks: list[_Block] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def run(self, modality: str, count: int, start: ArrayLike = 0, step: ArrayLike = 0) -> None:
        """Append `count` tokens, the i-th at `start + i * step`: text, class or register tokens.

        `start` and `step` are each one number, or one for each axis.
        """
        if count < 0:
            raise ValueError(f"a run cannot have {count} tokens")
        starts, steps = (list(np.broadcast_to(each, self._axes)) for each in (start, step))
        self._append(_Block(modality, self._length, Grid(1, 1, count), starts, steps))

    def grid(
        self,
        grid: Sequence[int],
        coordinates: Sequence[ArrayLike],
        *,
        merge: int = 1,
        window: int | None = None,
        modality: str | None = None,
    ) -> None:
        """Append an image or video of (frames, rows, columns), frame by frame and row by row.

        `coordinates` has a number or an array for each axis, which broadcasts to the grid: compute
        them from `grid.indices()`. With `merge`, the tokens of each `merge` x `merge` square come
        together. With `window`, so do those of each `window` x `window` of these squares, and the
        result has an `order`. Windows at the edges may be partial.
        """
        grid = Grid(*map(int, grid))
        if min(*grid, merge, 1 if window is None else window) < 1:
            raise ValueError(f"sizes must be positive: {grid}, merge {merge}, window {window}")
        if grid.rows % merge or grid.columns % merge:
            raise PromptError(
                f"The grid {list(grid)} has rows or columns that the merge size, {merge}, does not "
                "divide. grid_thw counts patches before they are merged."
            )
        arrays = [np.asarray(each) for each in coordinates]
        name = modality or grid.modality
        self._append(_Block(name, self._length, grid, arrays, None, merge, window))

    def place(self, modality: str, coordinates: Sequence[ArrayLike] | Array) -> None:
        """Append tokens at explicit positions: for each axis, a number or an array `[tokens]`."""
        arrays = [np.asarray(each) for each in coordinates]
        (count,) = np.broadcast_shapes((1,), *(each.shape for each in arrays))
        self._append(_Block(modality, self._length, Grid(1, 1, count), arrays))

    def pad_to(self, length: int | None, at: ArrayLike = 0) -> None:
        """Append padding at `at`, until there are `length` tokens. None appends nothing."""
        if length is None:
            return
        if length < self._length:
            raise PromptError(f"Cannot pad to {length} tokens: there are {self._length} already.")
        self.run("padding", length - self._length, at)

    def build(self) -> Positions:
        """Refuse the inputs that were not read, and fill the array."""
        self._inputs.check_all_read()
        numbers = [each for b in self._blocks for each in (*b.coordinates, *(b.steps or ()))]
        is_fractional = any(each.dtype.kind == "f" for each in numbers)
        ids = np.empty((self._axes, self._length), np.float64 if is_fractional else np.int64)
        media = [(b.modality, b.start, b.start + b.grid.size) for b in self._blocks]
        for block, (_, start, stop) in zip(self._blocks, media, strict=True):
            _fill(ids[:, start:stop], block)
        windows = None
        if any(block.window for block in self._blocks):
            orders, sizes = zip(*map(_windows, self._blocks), strict=True)
            windows = Windows(np.concatenate(orders), np.concatenate([[0], *sizes]).cumsum())
            ids = ids.take(windows.order, axis=1)
        return Positions(ids, self._length, None, media, windows)

    def _append(self, block: _Block) -> None:
        if len(block.coordinates) != self._axes:
            raise ValueError(f"{len(block.coordinates)} coordinates for {self._axes} axes")
        check_token_count(self._length + block.grid.size, "The inputs describe")
        if not block.grid.size:
            return
        ends = list(block.coordinates)
        if block.steps:
            last = block.grid.columns - 1.0
            ends += [a + last * b for a, b in zip(block.coordinates, block.steps, strict=True)]
        if not all(
            -MAX_INTEGER < each.min().item() <= each.max().item() < MAX_INTEGER for each in ends
        ):
            raise PromptError(
                f"The positions of the {block.modality} at token {block.start} are out of range."
            )
        self._blocks.append(block)
        self._length += block.grid.size


def _fill(ids: Array, block: _Block) -> None:
    (frames, rows, columns), merge = block.grid, block.merge
    squares = (frames, rows // merge, merge, columns // merge, merge)
    for axis, coordinate in enumerate(block.coordinates):
        if block.steps and block.steps[axis]:
            coordinate = coordinate + np.arange(columns) * block.steps[axis]
        if merge == 1:
            ids[axis].reshape(block.grid)[...] = coordinate
        else:
            merged = np.broadcast_to(coordinate, block.grid).reshape(squares).swapaxes(2, 3)
            ids[axis].reshape(merged.shape)[...] = merged


def _windows(block: _Block) -> tuple[Array, Any]:
    """A block's tokens in window order, and the number in each window."""
    grid, merge = block.grid, block.merge
    tokens = np.arange(block.start, block.start + grid.size)
    if block.window is None:
        return tokens, [grid.size]
    rows, columns = (np.arange(size // merge) // block.window for size in grid[1:])
    window_of_square = (rows[:, None] * (columns[-1] + 1) + columns).ravel()
    squares = tokens.reshape(grid.frames, -1, merge * merge)
    order = squares[:, np.argsort(window_of_square, kind="stable")].ravel()
    return order, np.tile(np.bincount(window_of_square) * merge * merge, grid.frames)
