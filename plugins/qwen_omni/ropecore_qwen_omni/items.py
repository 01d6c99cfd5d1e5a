"""Reads a prompt's images, videos and audio clips, each with its positions counted from 0."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ropecore import GridRule, Prompt, PromptError, Segment, grid_blocks

PLACEHOLDERS = {"image": 151655, "video": 151656, "audio": 151646}
_MAX_TIME = 2**53


class Encoders(NamedTuple):
    """What decides an item's tokens and times."""

    placeholders: Mapping[str, int]
    merge: int
    rate: float  # positions per second
    audio_tokens: Callable[[int], int]  # from a clip's number of feature frames
    dtype: DTypeLike  # an integer type truncates times


class Item(NamedTuple):
    modality: str
    start: int
    stop: int
    offsets: NDArray[Any]  # [3, tokens]
    has_sound: bool = False  # a video, with audio tokens among its own


class ItemReader:
    def __init__(self, prompt: Prompt, encoders: Encoders) -> None:
        self.prompt = prompt
        self.encoders = encoders
        self.rules = {
            name: GridRule(f"{name}_grid_thw", encoders.merge) for name in ("image", "video")
        }
        self.grids = {name: prompt.grids(rule.key, item=name) for name, rule in self.rules.items()}
        self.seconds = prompt.numbers(
            "video_second_per_grid", "second_per_grids", "second_per_grid_ts", item="video"
        )
        self.lengths: Any = prompt.numbers("audio_seqlens", "audio_feature_lengths", item="audio")
        if not self.lengths.given:
            self.lengths = prompt.rows("feature_attention_mask", item="audio")
        self._skip_silence()

    def __iter__(self) -> Iterator[Item]:
        for runs in _by_item(self.prompt.media(self.encoders.placeholders)):
            if len(runs) > 1:
                yield self._video_with_sound(runs)
            elif runs[0].modality == "audio":
                yield from self._clips(runs[0])
            else:
                yield from self._grids(runs[0])

    def _grids(self, run: Segment) -> Iterator[Item]:
        rate = self.encoders.rate
        for modality, start, frames, height, width in grid_blocks(self.prompt, [run], self.rules):
            seconds = self.seconds.pop(start) if modality == "video" else 1.0
            if max(frames * seconds, 1) * max(rate, 1) >= _MAX_TIME:
                raise PromptError(
                    f"{modality} {self.grids[modality].taken - 1} has {seconds:g} seconds per grid "
                    f"at {rate:g} positions per second, which puts its times out of range."
                )
            # float32, in this order: float64 moves a frame by one at some frame rates.
            times = np.arange(frames, dtype=np.float32) * np.float32(seconds) * np.float32(rate)
            offsets = np.empty((3, frames, height, width), self.encoders.dtype)
            offsets[0] = times[:, None, None]
            offsets[1] = np.arange(height)[:, None]
            offsets[2] = np.arange(width)
            yield Item(modality, start, start + frames * height * width, offsets.reshape(3, -1))

    def _clips(self, run: Segment) -> Iterator[Item]:
        start = run.start
        while start < run.stop:
            left = run.stop - start
            count = self._audio_tokens(start, left, may_share=len(self.lengths) > 1)
            offsets = np.arange(count, dtype=self.encoders.dtype)
            yield Item("audio", start, start + count, np.broadcast_to(offsets, (3, count)))
            start += count

    def _video_with_sound(self, runs: list[Segment]) -> Item:
        """Frames and sound each count from 0. The tokens say how the two take turns."""
        start, stop = runs[0].start, runs[-1].stop
        is_audio = np.repeat(np.arange(len(runs)) % 2 == 1, [run.stop - run.start for run in runs])
        heard = int(is_audio.sum())
        video, *others = self._grids(Segment("video", start, stop - heard))
        if others:
            raise PromptError(
                f"video {self.grids['video'].taken - 1 - len(others)} needs {video.stop - start} "
                f"placeholder tokens, but the prompt has {stop - start - heard} among its sound, "
                f"starting at token {start}. Are the grids in the order of the videos?"
            )
        self._audio_tokens(runs[1].start, heard, may_share=False)
        offsets = np.empty((3, stop - start), self.encoders.dtype)
        offsets[:, ~is_audio] = video.offsets
        offsets[:, is_audio] = np.arange(heard)
        return Item("video", start, stop, offsets, has_sound=True)

    def _audio_tokens(self, start: int, found: int, may_share: bool) -> int:
        """The next clip's number of tokens. With `may_share`, later clips may have the rest."""
        if not self.lengths.given:  # Lengths only check the tokens: they move no position.
            return found
        frames = _frames(self.lengths.pop(start))
        count = self.encoders.audio_tokens(frames)
        if count != found and not (may_share and 0 < count < found):
            raise PromptError(
                f"audio {self.lengths.taken - 1} needs {count} placeholder tokens ({frames} "
                f"feature frames in {self.lengths.name}), but the prompt has {found}, starting at "
                f"token {start}. Was the prompt truncated after the processor ran?"
            )
        self._skip_silence()
        return count

    def _skip_silence(self) -> None:
        """A silent video has a length of 0 among the others, or one too short for a token."""
        self.lengths.skip(lambda entry: self.encoders.audio_tokens(_frames(entry)) < 1)


def _frames(entry: Any) -> int:
    """A clip's number of feature frames, from its length or its mask."""
    return int(np.count_nonzero(entry) if np.ndim(entry) else entry)


def _by_item(runs: list[Segment]) -> list[list[Segment]]:
    """Group each video's runs with those of its sound: video, audio, video... with no text."""
    groups: list[list[Segment]] = []
    for run in runs:
        if (
            groups
            and groups[-1][0].modality == "video"
            and groups[-1][-1].stop == run.start
            and run.modality == ("audio" if len(groups[-1]) % 2 else "video")
        ):
            groups[-1].append(run)
        else:
            groups.append([run])
    return groups
