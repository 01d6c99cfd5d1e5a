"""`PositionBuilder`: describe a prompt's media blocks in order, then fill one array once."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ropecore.errors import PromptError
from ropecore.limits import MAX_INTEGER
from ropecore.positions.arrays import Array
from ropecore.positions.fill import NO_TIMES, fill
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions


class PositionBuilder:
    """Places media blocks, each at the token index where it starts. All other tokens are text.

    `cursor` is the position that the next token takes. Text takes it on every axis, and moves it
    on by one. A plugin may set it. Use a floating `dtype` for fractional positions.
    """

    def __init__(self, prompt: Prompt, axes: int = 3, dtype: DTypeLike = np.int64) -> None:
        self.cursor: Any = 0
        self._length = len(prompt._ids)
        self._axes = axes
        self._dtype = dtype
        self._done = 0
        self._runs: list[Any] = []  # flat, in the form that `fill` takes
        self._times: list[Array] = []
        self._time_count = 0
        self._columns: list[tuple[int, Array]] = []
        self._media: list[tuple[str, int, int]] = []

    def text_until(self, token: int) -> Any:
        """Place text up to this token index, and return the position that the token would take."""
        count = token - self._done
        if count < 0 or token > self._length:
            raise self._misplaced(token, token)
        if count:
            self._runs += (self._done, self.cursor, 0, 0, count, NO_TIMES)
            self.cursor += count
            self._done = token
        return self.cursor

    def grid(
        self,
        modality: str,
        start: int,
        frames: int,
        height: int,
        width: int,
        times: Array | None = None,
    ) -> None:
        """Place a block on the axes (time, height, width), each counted from the cursor.

        `times` gives each frame's time in place of 0, 1, 2..., and is truncated if positions are
        integers. The cursor moves past the block's largest position.
        """
        stop = start + frames * height * width
        if stop > self._length or stop <= start or self._axes != 3:
            raise self._misplaced(start, stop)
        cursor = self.text_until(start)
        extent: Any = frames
        times_at = NO_TIMES
        if times is not None:
            if np.shape(times) != (frames,):
                raise ValueError(f"times has the shape {np.shape(times)} for {frames} frames")
            # Like max, argmax finds a NaN, and costs far less on a short array.
            latest = times.argmax()
            if not -MAX_INTEGER < times.item(times.argmin()) <= times.item(latest) < MAX_INTEGER:
                raise PromptError(f"The {modality} at token {start} has times out of range.")
            self._times.append(times.astype(self._dtype))
            extent = self._times[-1].item(latest) + 1
            times_at, self._time_count = self._time_count, self._time_count + frames
        self._runs += (start, cursor, frames, height, width, times_at)
        self._media.append((modality, start, stop))
        side = height if height > width else width  # Not `max`: a video has thousands of blocks.
        self.cursor = cursor + (side if side > extent else extent)
        self._done = stop

    def place(self, modality: str, start: int, columns: Array, next_position: Any = None) -> None:
        """Place a block at explicit positions, `[axes, tokens]`. See `text_until` for its origin.

        The cursor moves to `next_position`, or else past the block's largest position.
        """
        stop = start + columns.shape[-1]
        if stop > self._length or columns.shape[:-1] != (self._axes,):
            raise self._misplaced(start, stop)
        self.text_until(start)
        self._columns.append((start, columns))
        self._media.append((modality, start, stop))
        self.cursor = columns.max().item() + 1 if next_position is None else next_position
        self._done = stop

    def build(self, future: Array | None = None) -> Positions:
        """Place the remaining tokens as text, and fill the array.

        `future`, `[axes, N]`, places the first tokens to be generated. Text goes on after them
        from the cursor.
        """
        self.text_until(self._length)
        ids = np.empty((self._axes, self._length), self._dtype)
        if not abs(self.cursor) < MAX_INTEGER:
            raise PromptError(f"The prompt's positions reach {self.cursor}, which is out of range.")
        fill(ids, self._runs, self._times)
        for start, columns in self._columns:
            ids[:, start : start + columns.shape[1]] = columns
        return Positions(ids, self.cursor, future, self._media)

    def _misplaced(self, start: int, stop: int) -> ValueError:
        # Not a PromptError: the plugin should have checked its counts, and named the item.
        return ValueError(
            f"cannot place tokens {start} to {stop} on {self._axes} axes: {self._done} of the "
            f"prompt's {self._length} are placed"
        )
