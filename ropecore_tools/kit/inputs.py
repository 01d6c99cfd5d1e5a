"""Prompts and grids that show the usual mistakes: tall, wide, several at once, and long videos."""

import itertools
from collections.abc import Sequence
from typing import Any

from ropecore_tools.kit.vectors import TOKEN_TYPES

# Numbers are runs of text, and triples are grids in tokens. Those of several frames are videos.
_PROMPTS: dict[str, list[Any]] = {
    "mixed": [2, (1, 2, 3), 1, (3, 3, 2), 2, (1, 4, 1), 1],
    "two videos": [1, (5, 1, 2), 1, (2, 2, 3), 2],
    "image last": [3, (1, 2, 4)],
    "image first": [(1, 3, 2), 2],
    "text": [4],
}
_GRIDS = [
    [(2, 2, 3), (1, 3, 1)],
    # Enough items, wide and tall in turn, to show how each one moves those after it.
    [(1, 2, 3), (1, 3, 2), (1, 1, 4), (1, 4, 2), (1, 1, 2)],
    [(3, 3, 2)],
    [(1, 3, 5)],
    [(1, 4, 2)],
    [(1, 2, 2)],
    [(1, 3, 2), (2, 2, 4)],
    # Rows, and then frames, are the largest extent of an item that another follows.
    [(1, 5, 2), (1, 2, 2)],
    [(4, 2, 3), (1, 2, 2)],
]
_TEXT = 1


def grid_prompts(
    *,
    image: int,
    video: int | None = None,
    merge: int = 1,
    frame_merge: int = 1,
    per_frame: bool = False,
    frame_text: int = 1,
    extra_columns: int = 0,
    start: Sequence[int] = (),
    end: Sequence[int] = (),
    video_markers: tuple[int, int] | None = None,
    **per_video: Sequence[float],
) -> list[dict[str, Any]]:
    """Prompts as a processor emits them, for a model whose images and videos are grids.

    `image` and `video` are the placeholders' ids, and `start` and `end` the tokens around each
    item. With `per_frame` they surround each frame, after `frame_text` tokens of text.
    `video_markers` surround a whole video. The sizes are those of `GridRule`. Other keywords are
    outputs with a number for each video, and their values in turn: `second_per_grid_ts=[0.5, 2]`.
    """
    values = {name: itertools.cycle(numbers) for name, numbers in per_video.items()}
    prompts = []
    for name, items in _PROMPTS.items():
        tokens: list[tuple[int, int]] = []
        outputs: dict[str, list[Any]] = {}
        for item in items:
            if isinstance(item, int):
                tokens += [(_TEXT, 0)] * item
                continue
            frames, rows, columns = item
            if frames > 1 and video is not None:
                key, token, grid_frames = "video_grid_thw", (video, 2), frames * frame_merge
                for output, numbers in values.items():
                    outputs.setdefault(output, []).append(next(numbers))
            else:
                key, token, frames, grid_frames = "image_grid_thw", (image, 1), 1, 1
            outputs.setdefault(key, []).append([grid_frames, rows * merge, columns * merge])
            blocks = frames if per_frame else 1
            block = [token] * (frames // blocks * rows * (columns + extra_columns))
            before = [*[_TEXT] * frame_text, *start] if blocks > 1 else start
            whole = [*((t, 0) for t in before), *block, *((t, 0) for t in end)] * blocks
            if frames > 1 and video_markers:
                whole = [(video_markers[0], 0), *whole, (video_markers[1], 0)]
            tokens += whole
        ids, types = map(list, zip(*tokens, strict=True))
        prompts.append({"name": name, "input_ids": ids, TOKEN_TYPES: types, **outputs})
    return prompts


def grid_inputs(
    *, merge: int = 1, video: bool = True, several: bool = True, **others: Sequence[Any]
) -> list[dict[str, Any]]:
    """Inputs for `axial_positions`, with rows and columns that are multiples of `merge`.

    `video` and `several` say whether the model takes grids of several frames, and several grids in
    one call. Other keywords are further inputs, and the values that each takes in turn, as in
    `text_length=[3, 5]`. A value of None leaves the input out.
    """
    calls = []
    for grids in _GRIDS:
        if (video or all(grid[0] == 1 for grid in grids)) and (several or len(grids) == 1):
            calls.append({"grid_thw": [[t, h * merge, w * merge] for t, h, w in grids]})
    for name, values in others.items():
        for call, value in zip(calls, itertools.cycle(values)):
            if value is not None:
                call[name] = value
    return calls
