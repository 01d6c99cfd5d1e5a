"""Processor outputs as named queues, which the sequences of a batch draw from in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from ropecore.config.view import REQUIRED, Required
from ropecore.errors import PromptError, show
from ropecore.limits import MAX_ITEMS
from ropecore.positions.arrays import as_integers, as_numbers, check_size
from ropecore.protocols import MediaItem

T = TypeVar("T")

# What one entry is: a number, a row of any length, or a grid of this many sizes.
Kind = Literal["number", "row"] | int


class Queue(Generic[T]):
    """The entries of one processor output, one per item, in the order of the items."""

    __slots__ = ("_entries", "_spans", "given", "item", "name", "taken")

    def __init__(
        self, name: str, item: str, entries: list[T] | None, spans: list[MediaItem] | None = None
    ) -> None:
        self.name = name
        self.item = item
        self.given = entries is not None
        self.taken = 0
        self._entries = entries or []
        self._spans = spans

    def pop(self, at: int | None = None, default: T | Required = REQUIRED) -> T:
        """The entry of the next item, whose tokens start at index `at`.

        An entry that is absent is a `PromptError`, which names `default` as the value that the
        model's own code would assume.
        """
        taken = self.taken
        if taken < len(self._entries):
            span = self._spans[taken] if self._spans and at is not None else None
            if (
                span is not None
                and at is not None
                and at >= span.offset + span.length > span.offset
            ):
                raise self.left_over()
            if span is None or at is None or span.offset <= at:
                self.taken += 1
                return self._entries[taken]
        # In a flat list that is too short, nothing tells which item's entry is the missing one.
        is_short = self.given and self._spans is None
        where = "" if at is None else f", starting at token {at},"
        what = f"{self.item} {taken}{where}" if is_short else f"The {self.item}{where}"
        has = f"which has {len(self._entries)}" if is_short else "which was not given"
        usual = "" if isinstance(default, Required) else f" Its usual value is {show(default)}."
        raise PromptError(
            f"{what} needs an entry in {self.name}, {has}. Pass all of the processor's outputs, "
            f"and check that the text holds no stray placeholder.{usual}"
        )

    def skip(self, is_empty: Callable[[T], bool]) -> None:
        """Pass over the next entries that stand for no tokens, such as a silent video's sound."""
        while len(self) and is_empty(self._entries[self.taken]):
            self.taken += 1

    def __len__(self) -> int:
        """The number of entries not yet taken."""
        return len(self._entries) - self.taken

    def next_begins_by(self, at: int) -> bool:
        """Whether the next entry comes from an explicit span that has begun by token `at`."""
        if not self._spans or not 0 < self.taken < len(self._spans):
            return False
        last, following = self._spans[self.taken - 1 : self.taken + 1]
        return following is not last and following.offset <= at

    def left_over(self) -> PromptError:
        return PromptError(
            f"{self.item} {self.taken} has no tokens: {self.name} has {len(self._entries)} "
            f"entries, but the prompt uses {self.taken}. Was the prompt truncated after the "
            "processor ran?"
        )


class Outputs:
    """The processor outputs of one call, flat or by span. Only those asked for are converted."""

    __slots__ = ("_flat", "_items", "_options", "_queues")

    def __init__(self, flat: Mapping[str, Any], items: Sequence[MediaItem] | None = None) -> None:
        self._flat = flat
        self._items = items
        self._queues: dict[tuple[str, ...], Queue[Any]] = {}
        self._options: tuple[str, ...] = ()

    def queue(self, names: tuple[str, ...], item: str, kind: Kind) -> Queue[Any]:
        if (queue := self._queues.get(names)) is not None:
            return queue
        if self._items is not None:
            queue = self._by_span(self._items, names, item, kind)
        else:
            for name in names:
                if (value := self._flat.get(name)) is not None:
                    queue = Queue(name, item, _entries(name, value, item, kind))
                    break
            else:
                queue = Queue(names[0], item, None)
        self._queues[names] = queue
        return queue

    def option(self, name: str) -> Any:
        if name not in self._options:
            self._options += (name,)
        sources = [self._flat, *(item.data for item in self._items or ())]
        return next((data[name] for data in sources if data.get(name) is not None), None)

    def was_asked_for(self, name: str) -> bool:
        return name in self._options or any(name in names for names in self._queues)

    def check_all_taken(self) -> None:
        for queue in self._queues.values():
            if queue.taken < len(queue._entries):
                raise queue.left_over()

    @staticmethod
    def _by_span(
        items: Sequence[MediaItem], names: tuple[str, ...], item: str, kind: Kind
    ) -> Queue[Any]:
        entries: list[Any] = []
        spans: list[MediaItem] = []
        for span in items:
            if name := next((n for n in names if span.data.get(n) is not None), ""):
                own = _entries(name, span.data[name], item, kind)
                entries += own
                spans += [span] * len(own)
        return Queue(names[0], item, entries or None, spans)


def _entries(name: str, value: Any, item: str, kind: Kind) -> list[Any]:
    array = as_numbers(name, value) if isinstance(kind, str) else as_integers(name, value)
    shape = array.shape
    width = (shape[-1] or 1) if shape and kind != "number" else 1
    if array.size > MAX_ITEMS:
        check_size(name, array.size // width, MAX_ITEMS)
    if kind == "row":
        return list(array.reshape(-1, width)) if array.size and shape else []
    if kind == "number":
        numbers: list[float] = array.ravel().tolist()
        for index, number in enumerate(numbers):
            if not (math.isfinite(number) and number >= 0):
                raise PromptError(
                    f"{item} {index} has {number} in {name}; it must be finite and not negative."
                )
        return numbers
    if not array.size:
        return []
    if not shape or width != kind:
        raise PromptError(
            f"{name} has the shape {list(array.shape)}; each {item} needs a row of {kind} sizes."
        )
    grids: list[list[int]] = (array if len(shape) == 2 else array.reshape(-1, kind)).tolist()
    for grid in grids:
        if min(grid) < 1:
            index = grids.index(grid)
            raise PromptError(f"{item} {index} has {grid} in {name}; sizes must be at least 1.")
    return grids
