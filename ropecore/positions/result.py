"""`Positions`: where a prompt's tokens sit, and where the tokens after it will."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ropecore.errors import PromptError, check_format, show
from ropecore.limits import MAX_INTEGER
from ropecore.positions.arrays import INT64, Array, as_integers, as_numbers, check_size
from ropecore.positions.prompt import Segment

if TYPE_CHECKING:
    import torch

# The version of the arguments that pickled positions hold. Version 2 adds the windows.
FORMAT = 2


class Windows(NamedTuple):
    """How an attention regroups its tokens. See `Positions.order` and `window_bounds`."""

    order: Array
    bounds: Array


class Positions:
    """The positions of one sequence.

    `ids` is `[axes, T]`. `future`, `[axes, N]`, places the first tokens to be generated, for
    models that do not generate plain text. Text goes on after them from `next_position`. `media`
    tells which tokens are not text.
    """

    __slots__ = ("_future", "_ids", "_media", "_next", "_summary", "_windows")

    def __init__(
        self,
        ids: Any,
        next_position: float,
        future: Any = None,
        media: Sequence[tuple[str, int, int]] = (),
        windows: tuple[Array, Array] | None = None,
    ) -> None:
        array = as_numbers("ids", ids)
        is_fractional = array.dtype.kind == "f"
        if not is_fractional:
            array = array if array.dtype is INT64 else array.astype(INT64)
            if next_position != int(next_position):
                raise ValueError(f"next_position is {next_position}, but ids are integers")
        self._ids = array
        self._future = None if future is None else as_numbers("future", future).astype(array.dtype)
        if array.ndim != 2 or (
            self._future is not None and self._future.shape[:-1] != (len(array),)
        ):
            raise ValueError(
                f"ids, and future if given, must be [axes, tokens]; ids is {array.shape}"
            )
        self._next = float(next_position) if is_fractional else int(next_position)
        self._media = media
        self._windows = None if windows is None else Windows(*windows)
        self._summary = b""

    @property
    def ids(self) -> torch.Tensor:
        """A CPU tensor `[axes, T]`: int64 or, for fractional positions, floating."""
        return as_tensor(self._ids)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._ids.shape

    @property
    def next_position(self) -> int | float:
        return self._next

    @property
    def delta(self) -> int | float:
        """Decoded text token `i`, counted from the start of the prompt, sits at `i + delta`."""
        return self._next - self._placed

    @property
    def _placed(self) -> int:
        """The number of tokens with positions of their own: the prompt's, and `future`."""
        count: int = self._ids.shape[1] + (0 if self._future is None else self._future.shape[1])
        return count

    @property
    def segments(self) -> list[Segment]:
        """The prompt as runs of text and blocks of media, in order."""
        segments, at = [], 0
        for modality, start, stop in self._media:
            segments += [Segment("text", at, start), Segment(modality, start, stop)]
            at = stop
        segments.append(Segment("text", at, self._ids.shape[1]))
        return [segment for segment in segments if segment.start < segment.stop]

    @property
    def order(self) -> torch.Tensor | None:
        """For a model that regroups its tokens into windows, int64 `[T]`; otherwise None.

        `hidden[order]` takes tokens from the processor's order to that of `ids`.
        """
        return None if self._windows is None else as_tensor(self._windows.order)

    @property
    def window_bounds(self) -> torch.Tensor | None:
        """Where each window of `order` starts, and where the last ends: int32 `cu_seqlens`."""
        return None if self._windows is None else as_tensor(self._windows.bounds.astype(np.int32))

    def slice(self, start: int, stop: int) -> torch.Tensor:
        """A new tensor `[axes, stop - start]`. The range may run past the prompt."""
        try:
            start, stop = operator.index(start), operator.index(stop)
        except TypeError:
            raise PromptError(f"Cannot slice by {show((start, stop))}: use integers.") from None
        if not 0 <= start <= stop < MAX_INTEGER:
            raise PromptError(
                f"Cannot slice {show(start)} to {show(stop)}: need 0 <= start <= stop < 2**53."
            )
        check_size("The slice", stop - start)
        out = np.empty((len(self._ids), stop - start), self._ids.dtype)
        done, known = self._copy_placed(out, start, stop)
        out[:, done:] = np.arange(start + done - known, stop - known) + self._next
        return as_tensor(out)

    def at(self, indices: Any) -> torch.Tensor:
        """A new tensor `[axes, len(indices)]`, for token indices in any order.

        They may repeat, as for the siblings in a tree of draft tokens, and lie past the prompt.
        """
        tokens = as_integers("indices", indices)
        check_size("indices", tokens.size)
        is_list = tokens.ndim == 1 and tokens.dtype != bool
        if not (is_list and ((tokens >= 0) & (tokens < MAX_INTEGER)).all()):
            raise PromptError(f"indices is {show(indices)}; it must list token indices, from 0.")
        tokens = tokens.astype(INT64, copy=False)
        out = np.empty((len(self._ids), len(tokens)), self._ids.dtype)
        out[:] = tokens - self._placed + self._next
        for first, columns in ((0, self._ids), (len(self), self._future)):
            if columns is not None:
                inside = (tokens >= first) & (tokens < first + columns.shape[1])
                out[:, inside] = columns[:, tokens[inside] - first]
        return as_tensor(out)

    def _copy_placed(self, out: Array, start: int, stop: int) -> tuple[int, int]:
        """Begin `out` with the range's placed tokens. Returns their number, and `_placed`."""
        done = known = 0
        for columns in (self._ids, self._future):
            if columns is not None:
                part = columns[:, max(start - known, 0) : max(stop - known, 0)]
                out[:, done : done + part.shape[1]] = part
                done, known = done + part.shape[1], known + columns.shape[1]
        return done, known

    def _moved(self, by: int) -> Positions:
        """For the end of a document, whose first `by` tokens are elsewhere."""
        if not by:
            return self
        future = None if self._future is None else self._future + by
        return Positions(self._ids + by, self._next + by, future, self._media)

    def _summarize(self) -> bytes:
        """What a step needs to know, as bytes: joining them is far quicker than reading fields."""
        float_bytes = self._ids.itemsize if self._ids.dtype.kind == "f" else 0
        self._summary = struct.pack("4d", self._placed, self._next, len(self._ids), float_bytes)
        return self._summary

    def select(self, keep: Any) -> Positions:
        """Drop pruned tokens. `keep` is a boolean mask, or increasing token indices.

        The kept tokens and the next position stay where they are, so `delta` grows.
        """
        length = self._ids.shape[1]
        kept = as_integers("keep", keep)
        check_size("keep", kept.size)
        if kept.dtype.kind == "b":
            if kept.shape != (length,):
                raise PromptError(
                    f"keep is a mask of shape {list(kept.shape)} for {length} tokens."
                )
            kept = kept.nonzero()[0]
        elif kept.ndim != 1 or (
            len(kept) and not (kept[0] >= 0 and kept[-1] < length and (kept[1:] > kept[:-1]).all())
        ):
            raise PromptError(
                f"keep must be a boolean mask, or increasing indices of the {length} tokens."
            )
        bounds = np.searchsorted(kept, [segment[1:] for segment in self._media]).tolist()
        media = [(old[0], new[0], new[1]) for old, new in zip(self._media, bounds, strict=True)]
        windows = self._windows and Windows(
            self._windows.order[kept], np.unique(np.searchsorted(kept, self._windows.bounds))
        )
        return Positions(self._ids.take(kept, axis=1), self._next, self._future, media, windows)

    def __len__(self) -> int:
        return int(self._ids.shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        media = [tuple(segment) for segment in self._media]
        windows = self._windows and tuple(self._windows)
        return restore, (FORMAT, self._ids, self._next, self._future, media, windows)

    def __repr__(self) -> str:
        return f"Positions(shape={list(self.shape)}, dtype={self._ids.dtype}, delta={self.delta})"


def restore(version: int, *arguments: Any) -> Positions:
    """Open pickled positions. Stored pickles name this function, so it must stay here."""
    check_format("set of positions", version, FORMAT)
    return Positions(*arguments)


def as_tensor(array: Array) -> torch.Tensor:
    return _from_numpy()(array if array.flags.writeable else array.copy())


@cache
def _from_numpy() -> Callable[[Array], torch.Tensor]:
    import torch

    return torch.from_numpy
