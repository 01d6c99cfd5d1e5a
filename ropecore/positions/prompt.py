"""`Prompt`: one unpadded sequence, as the `mrope_input_positions` hook sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ropecore.errors import PromptError, show
from ropecore.positions.arrays import Array
from ropecore.positions.outputs import Outputs, Queue
from ropecore.positions.runs import find_runs, runs_fit
from ropecore.protocols import MediaItem

# What the values of mm_token_type_ids mean in transformers. 0 is text.
TOKEN_TYPES = {1: "image", 2: "video", 3: "audio"}


class Segment(NamedTuple):
    """The tokens from `start` up to `stop`, all of one modality."""

    modality: str
    start: int
    stop: int


class Prompt:
    """Token ids, token types, and the processor's outputs as named queues.

    The sequences of a batch share the queues. After the last one, an entry left in any queue that
    the plugin opened is an error, so open them whether or not this sequence has media.
    """

    __slots__ = ("_ids", "_outputs", "_spans", "_types", "sequences")

    def __init__(
        self,
        token_ids: Array,
        token_types: Array | None,
        outputs: Outputs,
        sequences: int = 1,
        spans: Sequence[MediaItem] | None = None,
    ) -> None:
        self._ids = token_ids
        self._types = token_types
        self.sequences = sequences  # how many share the queues, this one included
        self._outputs = outputs
        self._spans = spans

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def token_ids(self) -> Array:
        """A read-only array `[T]`."""
        return _read_only(self._ids)

    @property
    def token_types(self) -> Array | None:
        """`mm_token_type_ids` as a read-only array `[T]`, if it was given."""
        return None if self._types is None else _read_only(self._types)

    @property
    def typed(self) -> bool:
        """Whether the caller marked the media tokens, by token types or by spans."""
        return self._types is not None or self._spans is not None

    def media(
        self, placeholders: Mapping[str, int], types: Mapping[int, str] = TOKEN_TYPES
    ) -> list[Segment]:
        """The runs of media tokens, in order. Items that touch may share a run.

        `placeholders` maps each of the model's modalities to its token id, which decides unless
        the prompt is `typed`. Where two share an id, the first is assumed. `types` names the
        values of `mm_token_type_ids`. Token types that contradict the ids are a `PromptError`.
        """
        if self._spans is not None:
            # Interleaved items share one span, whose runs count once.
            found = {(s.offset, s.length): self._runs_in(s, placeholders) for s in self._spans}
            return [run for runs in found.values() for run in runs]
        if self._types is None:
            return _runs_by_id(self._ids, placeholders, 0)
        runs = _runs(self._types, types, 0)
        if not runs_fit(self._ids, runs, placeholders):
            _check_types(self._ids, self._types, runs, placeholders)
        return runs

    def grids(self, *names: str, item: str, size: int = 3) -> Queue[list[int]]:
        """The queue of an output that holds `size` positive integers for each `item`."""
        return self._outputs.queue(names, item, size)

    def numbers(self, *names: str, item: str) -> Queue[float]:
        """The queue of an output that holds one number, 0 or more, for each `item`."""
        return self._outputs.queue(names, item, "number")

    def rows(self, *names: str, item: str) -> Queue[Array]:
        """The queue of an output that holds a row, such as a mask, for each `item`."""
        return self._outputs.queue(names, item, "row")

    def option(self, name: str) -> Any:
        """An output that holds for the whole call, as it was given, or None."""
        return self._outputs.option(name)

    def _runs_in(self, span: MediaItem, placeholders: Mapping[str, int]) -> list[Segment]:
        if span.modality not in placeholders:
            raise PromptError(
                f"The item at token {span.offset} is {show(span.modality)}, but this model takes "
                f"only {_listed(placeholders)}."
            )
        if not span.length:
            return []
        stop = span.offset + span.length
        own_first = {span.modality: placeholders[span.modality], **placeholders}
        runs = _runs_by_id(self._ids[span.offset : stop], own_first, span.offset)
        # Some engines overwrite placeholders with a hash of the item.
        return runs or [Segment(span.modality, span.offset, stop)]


def _check_types(
    token_ids: Array, types: Array, runs: list[Segment], placeholders: Mapping[str, int]
) -> None:
    is_placeholder = np.isin(token_ids, list(placeholders.values()))
    wrong = is_placeholder.copy()
    for modality, start, stop in runs:
        if modality not in placeholders:
            raise PromptError(
                f"Token {start} has the type {types[start]} in mm_token_type_ids, but this model "
                f"takes only text and {_listed(placeholders)}."
            )
        # Where a run has no placeholder at all, the caller has overwritten them, as with a hash.
        if is_placeholder[start:stop].any():
            wrong[start:stop] = token_ids[start:stop] != placeholders[modality]
    if wrong.any():
        at = wrong.argmax()
        raise PromptError(
            f"mm_token_type_ids gives token {at} the type {types[at]}, but its id is "
            f"{token_ids[at]}, and the placeholder ids are {dict(placeholders)}. Were the two "
            "padded or truncated differently? For a placeholder that is text, use span_positions."
        )


def _runs_by_id(token_ids: Array, placeholders: Mapping[str, int], offset: int) -> list[Segment]:
    codes = np.zeros(len(token_ids), np.int8)
    names = dict(enumerate(placeholders, start=1))
    for code, name in reversed(names.items()):
        codes[token_ids == placeholders[name]] = code
    return _runs(codes, names, offset)


def _runs(codes: Array, names: Mapping[int, str], offset: int) -> list[Segment]:
    make = tuple.__new__  # Half the cost of the constructor, and a video has thousands of runs.
    return [
        make(Segment, (names.get(code, ""), offset + start, offset + stop))
        for code, start, stop in find_runs(codes)
    ]


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def _listed(placeholders: Mapping[str, int]) -> str:
    return ", ".join(placeholders)
