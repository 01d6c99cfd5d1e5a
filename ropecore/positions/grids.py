"""The common rule: each item is a (time, height, width) grid of placeholder tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ropecore.errors import PromptError
from ropecore.positions.arrays import Array
from ropecore.positions.builder import PositionBuilder
from ropecore.positions.outputs import Queue
from ropecore.positions.prompt import Prompt, Segment
from ropecore.positions.result import Positions


class GridRule(NamedTuple):
    """How one modality's grids, in patches, become blocks of tokens."""

    key: str
    """The processor output that holds each item's (frames, height, width)."""
    merge: int = 1
    """Patches per token, along height and along width."""
    frame_merge: int = 1
    """Frames per token."""
    per_frame: bool = False
    """Whether each frame is a block of its own. Text may then stand between frames."""
    extra_columns: int = 0
    """Tokens that end each row, such as a newline."""
    times: Callable[[int, int], Array] | None = None
    """Given a block's first token index and its number of frames, each frame's time."""


def grid_positions(
    prompt: Prompt, media: Iterable[Segment], rules: Mapping[str, GridRule]
) -> Positions:
    """Count each block's three axes from the cursor, and go on past its largest position."""
    builder = PositionBuilder(prompt)
    for modality, start, frames, height, width in grid_blocks(prompt, media, rules):
        times = rules[modality].times
        builder.grid(
            modality, start, frames, height, width, times(start, frames) if times else None
        )
    return builder.build()


def grid_blocks(
    prompt: Prompt, media: Iterable[Segment], rules: Mapping[str, GridRule]
) -> Iterator[tuple[str, int, int, int, int]]:
    """Yield each block's (modality, first token, frames, height, width), with sizes in tokens.

    A block's size consumes tokens, not the length of their run, so items may touch. Every block
    that is yielded has all of its tokens, so it is safe to allocate for it.
    """
    items = {}
    for name, rule in rules.items():
        items[name] = _Items(rule, prompt._outputs.queue((rule.key,), name, 3))
    by_span = prompt._spans is not None
    for run in media:
        modality, start, stop = run
        item = items[modality]
        # An item may not make up for missing frames with those of the next one's span.
        if by_span and item.blocks_left and item.grids.next_begins_by(start):
            raise item.too_few_frames()
        while start < stop:
            if not item.blocks_left:
                item.advance(start, run)
            if item.size > stop - start:
                raise item.too_few_tokens(start, run)
            yield modality, start, item.frames, item.height, item.width
            start += item.size
            item.blocks_left -= 1
    for item in items.values():
        if item.blocks_left:
            raise item.too_few_frames()


class _Items:
    """Steps through one modality's items, and holds the shape of the current one's blocks."""

    grid: list[int]
    frames: int
    height: int
    width: int
    blocks: int

    def __init__(self, rule: GridRule, grids: Queue[list[int]]) -> None:
        self.rule = rule
        self.grids = grids
        self.blocks_left = self.size = 0

    def advance(self, start: int, run: Segment) -> None:
        rule = self.rule
        try:
            self.grid = self.grids.pop(start)
        except PromptError:
            if start == run[1]:
                raise
            raise self._too_many_tokens(start, run) from None
        frames, height, width = self.grid
        _, merge, frame_merge, per_frame, extra_columns, _ = rule
        if height % merge or width % merge or frames % frame_merge:
            raise PromptError(
                f"{self._name()} has the grid {self._grid()}, which the merge size, "
                f"{frame_merge}x{merge}x{merge}, does not divide. Does {rule.key} "
                "come from this model's processor?"
            )
        frames //= frame_merge
        self.blocks, self.frames = (frames, 1) if per_frame else (1, frames)
        self.height, self.width = height // merge, width // merge + extra_columns
        self.size = self.frames * self.height * self.width
        self.blocks_left = self.blocks

    def too_few_tokens(self, start: int, run: Segment) -> PromptError:
        frame = f"frame {self.blocks - self.blocks_left} of " if self.rule.per_frame else ""
        shared = ""
        if start > run.start:
            shared = f" They end a run of {run.stop - run.start}, which may instead be too long."
        return PromptError(
            f"{frame}{self._needs()}, but the prompt has {run.stop - start}, starting at token "
            f"{start}.{shared} Was the prompt truncated after the processor ran?"
        )

    def too_few_frames(self) -> PromptError:
        found = self.blocks - self.blocks_left
        return PromptError(
            f"{self._name()} needs {self.blocks} frames of {self.size} placeholder tokens (grid "
            f"{self._grid()}), {self.blocks * self.size} in all, but the prompt has {found} "
            f"frames, {found * self.size} tokens. Was the prompt truncated after the processor ran?"
        )

    def _too_many_tokens(self, start: int, run: Segment) -> PromptError:
        first = start - self.size
        return PromptError(
            f"{self._needs()}, but the prompt has {run.stop - first}, starting at token {first}, "
            f"and {self.rule.key} has no entry for the rest. Is a grid missing?"
        )

    def _name(self) -> str:
        return f"{self.grids.item} {self.grids.taken - 1}"

    def _grid(self) -> str:
        return "x".join(map(str, self.grid))

    def _needs(self) -> str:
        merged = f"merged {self.rule.merge}x{self.rule.merge}"
        return (
            f"{self._name()} needs {self.size} placeholder tokens (grid {self._grid()}, {merged})"
        )
