"""Reads a prompt's frames: an image or a video frame is a thumbnail, and rows of slices.

<image> thumbnail </image> <slice> crop </slice> <slice> crop </slice> newline <slice> ...
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ropecore import Config, Prompt, PromptError, Segment

# Patches per token, along height and along width.
_MERGES = {"16x": 4, "4x": 2}
# Under the names that transformers and vLLM give them.
_SIZES = {
    "image": ("target_sizes", "tgt_sizes"),
    "video": ("target_sizes_videos", "video_tgt_sizes"),
}
# vLLM's way to give a request's mode: true is 16x, and false is 4x.
_MERGER_FLAGS = {"image": "use_vit_merger", "video": "video_use_vit_merger"}
_MARKERS = ("image_start_id", "slice_start_id", "image_end_id", "slice_end_id", "newline_id")
_CUT = "Was the prompt truncated after the processor ran?"


class Crop(NamedTuple):
    """A thumbnail or a slice, with its sizes in tokens."""

    modality: str
    number: int
    start: int
    stop: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.modality} crop {self.number}, starting at token {self.start},"


class Frame(NamedTuple):
    start: int  # its opening marker
    stop: int  # past the markers and newlines that follow its last crop
    thumbnail: Crop
    rows: list[list[Crop]]


def read_frames(config: Config, prompt: Prompt) -> Iterator[Frame]:
    runs, sizes = _media(config, prompt)
    # Text needs no markers. They are read before the crops, so that an engine can ask at its start.
    markers = [config.integer(key, minimum=0) for key in _MARKERS] if runs else []
    crops = list(_crops(config, prompt, runs, sizes))
    if not crops:
        return
    groups = _by_frame(prompt, crops, *markers[:2])
    is_text = np.ones(len(prompt) + 1, bool)  # The extra entry ends a search at the prompt's end.
    is_text[:-1] = ~np.isin(prompt.token_ids, markers)
    limits = [*(group[0].start - 1 for group in groups[1:]), len(prompt)]
    for (thumbnail, *slices), limit in zip(groups, limits, strict=True):
        last = (slices or [thumbnail])[-1].stop
        stop = min(last + int(is_text[last:].argmax()), limit)
        yield Frame(thumbnail.start - 1, stop, thumbnail, _rows(thumbnail, slices))


def _media(config: Config, prompt: Prompt) -> tuple[list[Segment], dict[str, Any]]:
    """The runs of media tokens, and each modality's queue of sizes."""
    sizes = {
        name: prompt.grids(*keys, item=f"{name} crop", size=2) for name, keys in _SIZES.items()
    }
    # The model has no default ids, and needs none for text or where the tokens are typed.
    placeholders = {
        name: config.integer(f"{name}_token_id", minimum=0)
        if queue.given and not prompt.typed
        else config.integer(f"{name}_token_id", default=-1, minimum=0)
        for name, queue in sizes.items()
    }
    return prompt.media(placeholders), sizes


def _crops(
    config: Config, prompt: Prompt, runs: list[Segment], sizes: dict[str, Any]
) -> Iterator[Crop]:
    merges = {name: _merge(config, prompt, flag) for name, flag in _MERGER_FLAGS.items()}
    for modality, start, stop in runs:
        merge = merges[modality]
        rows, columns = sizes[modality].pop(start)
        crop = Crop(
            modality, sizes[modality].taken - 1, start, stop, rows // merge, columns // merge
        )
        if rows % merge or columns % merge:
            raise PromptError(
                f"{crop} has {rows}x{columns} patches, which the merge size, {merge}, does not "
                "divide. Pass the downsample_mode that the processor used."
            )
        if crop.height * crop.width != stop - start:
            raise PromptError(
                f"{crop} needs {crop.height * crop.width} placeholder tokens ({rows}x{columns} "
                f"patches, merged {merge}x{merge}), but the prompt has {stop - start}. {_CUT} If "
                "not, pass the downsample_mode that it used."
            )
        yield crop


def _merge(config: Config, prompt: Prompt, flag: str) -> int:
    if (mode := prompt.option("downsample_mode")) is not None:
        if not isinstance(mode, str) or mode not in _MERGES:
            raise PromptError(f"downsample_mode is {mode!r:.80}; it must be '16x' or '4x'.")
    elif (uses_merger := prompt.option(flag)) is not None:
        mode = _mode_of(flag, uses_merger)
    elif (mode := config.string("downsample_mode", default="16x")) not in _MERGES:
        raise config.error("downsample_mode", f"is {mode!r:.80}; it must be '16x' or '4x'.")
    return _MERGES[mode]


def _mode_of(flag: str, value: Any) -> str:
    """vLLM gives one flag for each item. The call has one mode, so they must agree."""
    try:
        flags = set(np.ravel(value).tolist())
    except (TypeError, ValueError):
        flags = {None}
    if len(flags) > 1 or not flags <= {True, False}:
        raise PromptError(f"{flag} must be true for every item, or false for every item.")
    return "4x" if False in flags else "16x"


def _by_frame(
    prompt: Prompt, crops: list[Crop], image_start: int, slice_start: int
) -> list[list[Crop]]:
    groups: list[list[Crop]] = []
    free = 0  # the first token that no crop has taken
    for crop in crops:
        opener = prompt.token_ids[crop.start - 1] if crop.start > free else None
        if opener == image_start:
            groups.append([crop])
        elif opener == slice_start and groups:
            groups[-1].append(crop)
        else:
            raise PromptError(
                f"{crop} must follow the image marker, {image_start}, or be a slice of an earlier "
                f"image and follow the slice marker, {slice_start}. {_CUT}"
            )
        free = crop.stop
    return groups


def _rows(thumbnail: Crop, slices: list[Crop]) -> list[list[Crop]]:
    rows: list[list[Crop]] = []
    for crop in slices:
        # More than a closing and an opening marker between two slices ends a row.
        if not rows or crop.start - rows[-1][-1].stop > 2:
            rows.append([])
        rows[-1].append(crop)
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise PromptError(
                f"{thumbnail} has {len(rows[0])} slices in its first row, but {len(row)} in row "
                f"{index}. They must tile a rectangle. {_CUT}"
            )
    return rows
