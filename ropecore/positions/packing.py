"""Finds the documents of a batch, from its mask and from the marks that packing trainers add."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ropecore.errors import PromptError, show
from ropecore.limits import MAX_DOCUMENTS, MAX_INTEGER, MAX_ITEMS
from ropecore.positions.arrays import Array, as_integers, as_numbers, check_size
from ropecore.positions.result import Positions

_LENGTHS = ("seq_lengths", "seq_lens")
MARKS = ("cu_seqlens", "cu_seq_lens_q", *_LENGTHS, "seq_idx", "position_ids")
# Libraries repeat the bounds under names of their own, such as cu_seqlens_kv. All must agree.
_MORE_BOUNDS = re.compile("cu_seq_?lens_(q|k|kv)(_padded)?|cu_seqlens_padded|cu_seq_lens")


def is_mark(name: str) -> bool:
    return name in MARKS or _MORE_BOUNDS.fullmatch(name) is not None


class Document(NamedTuple):
    row: int
    tokens: slice | Array  # an index array only where pads lie inside the document
    start: int = 0  # how many of its tokens came before this batch
    first: int = 0  # its first position here: less than `start` if those tokens held media
    stated: Array | None = None  # its axes in position_ids
    is_packed: bool = False  # then those may have been counted across the row

    def checked(self, positions: Positions) -> Positions:
        """The plugin's positions in their place, unless position_ids give others."""
        positions = positions._moved(self.first)
        if self.stated is None:
            return positions
        shift = self.stated[:, :1] - positions._ids[:, :1] if self.is_packed else 0
        wrong = ~np.isclose(self.stated, positions._ids + shift, 1e-6, 1e-3).all(0)
        if wrong.any():
            at = wrong.argmax()
            raise PromptError(
                f"position_ids put token {at} at {self.stated[:, at].tolist()}, but the prompt "
                f"puts it at {positions._ids[:, at].tolist()}. Their axes cannot mark documents or "
                "gaps: give each token's index in its document, or cu_seqlens."
            )
        return positions


def find_documents(
    shape: tuple[int, int], axes: int, mask: Array | None, given: Mapping[str, Any]
) -> list[Document]:
    """The documents, row after row. Marks may cut the mask's further, and must all agree."""
    rows, length = shape
    check_size("The batch", rows, MAX_DOCUMENTS)
    if mask is None:
        documents = [Document(row, slice(0, length)) for row in range(rows)]
    else:
        documents = [document for row in range(rows) for document in _masked(row, mask[row])]
    check_size("The list of documents", len(documents), MAX_DOCUMENTS)
    marks = {name: value for name, value in given.items() if value is not None and is_mark(name)}
    if not marks:
        return documents

    # Bounds count the batch's unpadded tokens, row after row.
    kept = np.ones(shape, bool) if mask is None else mask != 0
    tokens = [_indices(document.tokens) for document in documents]
    ends = np.cumsum([0, *map(len, tokens)])
    written = sorted(marks.keys() - {"seq_idx", "position_ids"})
    found = {name: _written(name, marks[name], ends) for name in written}
    if "seq_idx" in marks:
        found["seq_idx"] = _numbered(marks["seq_idx"], kept, ends)
    counts, on_axes = _counts(marks.get("position_ids"), axes, kept)
    if counts is not None:
        found["position_ids"] = np.union1d(ends, (np.diff(counts) != 1).nonzero()[0] + 1)
    bounds = _agreed(found) if found else np.unique(ends)
    check_size("The list of documents", len(bounds) - 1, MAX_DOCUMENTS)
    zeros = () if on_axes is None or counts is not None else np.flatnonzero(~on_axes.any(0))
    if not np.isin(zeros, bounds).all():
        raise PromptError(
            "position_ids return to 0 inside a row, but their axes do not show where documents "
            "start. Give cu_seqlens, or position_ids with the text row first (text_row=True)."
        )

    starts = firsts = np.zeros(len(bounds) - 1, np.int64)
    is_packed = len(bounds) - 1 > kept.any(1).sum()
    if counts is not None:
        starts = firsts = _starts(counts, bounds, is_packed)
    if on_axes is not None:
        # Only a cut document's axes are believed: others may have been counted across the row.
        opens_a_row = np.isin(bounds[:-1], [0, *kept.sum(1).cumsum()])
        is_cut = opens_a_row if counts is None else starts > 0
        given_at = on_axes[:, bounds[:-1]]
        at_text = (given_at == given_at[0]).all(0) & _are_counts(given_at[0])
        firsts = np.where(is_cut & at_text, given_at[0], starts).astype(np.int64)
        starts = firsts if counts is None else starts
    at = np.searchsorted(bounds, ends)
    return [
        Document(
            document.row,
            _compact(tokens[i][a:b]),
            starts.item(n),
            firsts.item(n),
            None if on_axes is None else on_axes[:, bounds[n] : bounds[n + 1]],
            is_packed,
        )
        for i, document in enumerate(documents)
        for n, (a, b) in enumerate(pairwise(bounds[at[i] : at[i + 1] + 1] - ends[i]), at[i])
    ]


def _masked(row: int, mask: Array) -> list[Document]:
    kept = (mask != 0).nonzero()[0]
    if not len(kept):
        return []
    numbers = mask[_compact(kept)]
    starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()]
    check_size("The list of documents", len(starts), MAX_DOCUMENTS)
    order = numbers[starts].tolist()
    if min(order) < 0 or len(set(order)) < len(order):
        raise PromptError(
            f"Row {row} of attention_mask holds the runs {show(order)}. Use 0 for pads, and 1, 2, "
            "3... for documents, each in one piece."
        )
    return [Document(row, _compact(kept[a:b])) for a, b in pairwise([*starts, len(kept)])]


def _written(name: str, value: Any, ends: Array) -> Array:
    """Bounds that are given as such, or as each document's length."""
    is_ragged = name in _LENGTHS and isinstance(value, list | tuple)
    parts, count = [], 0
    for each in value if is_ragged else [value]:
        parts.append(as_integers(name, each))
        check_size(name, count := count + parts[-1].size, MAX_ITEMS)
    if name in _LENGTHS:
        bounds = np.concatenate([[0], *(part.ravel() for part in parts)]).cumsum()
        stated = f"The running sum of {name}"
    else:
        bounds, stated = np.atleast_1d(parts[0].squeeze()), name  # A loader may add a batch of 1.
    if bounds.ndim != 1:
        raise PromptError(f"{name} has the shape {list(bounds.shape)}; give one flat list.")
    if (
        (bounds[1:] < bounds[:-1]).any()
        or not np.isin(ends, bounds).all()
        or (bounds[0], bounds[-1]) != (0, ends[-1])
    ):
        raise PromptError(
            f"{stated} is {show(bounds.tolist())}. It must rise from 0 to {ends[-1]}, the number "
            f"of unpadded tokens, and hold the end of each row: {show(ends[1:].tolist())}."
        )
    return np.unique(bounds).astype(np.int64)


def _numbered(value: Any, kept: Array, ends: Array) -> Array:
    """Bounds from each token's document number. Negative numbers, as for pads, may repeat."""
    array = as_integers("seq_idx", value)
    if array.shape != kept.shape and (1, *array.shape) != kept.shape:
        raise PromptError(
            f"seq_idx has the shape {list(array.shape)}, but input_ids has {list(kept.shape)}."
        )
    numbers, rows = array.reshape(kept.shape)[kept], kept.nonzero()[0]
    bounds = np.union1d(ends, (numbers[1:] != numbers[:-1]).nonzero()[0] + 1)
    seen = set()
    for row, number in zip(rows[bounds[:-1]].tolist(), numbers[bounds[:-1]].tolist(), strict=True):
        if number >= 0 and (row, number) in seen:
            raise PromptError(
                f"Row {row} of seq_idx has document {number} in two pieces, or the mask cuts it."
            )
        seen.add((row, number))
    return bounds


def _counts(value: Any, axes: int, kept: Array) -> tuple[Array | None, Array | None]:
    """The unpadded tokens' indices in their documents, and their axes, where given."""
    if value is None:
        return None, None
    array = as_numbers("position_ids", value)
    rows, length = kept.shape
    ids = array[:, None] if array.ndim == 2 and rows == 1 else array
    ids = ids.reshape((1,) * (3 - ids.ndim) + ids.shape)
    if ids.shape[1:] not in ((1, length), kept.shape) or len(ids) not in (1, axes, axes + 1):
        raise PromptError(
            f"position_ids has the shape {list(array.shape)}, but input_ids has {[rows, length]}. "
            f"Give each token's index in its document, or the {axes + 1} rows of text_row=True."
        )
    ids = np.broadcast_to(ids, (len(ids), rows, length))[:, kept]
    counts = ids[0]
    if not np.isfinite(ids).all():
        raise PromptError(f"position_ids is {show(value)}; it must hold finite numbers.")
    if len(ids) == axes and (ids != counts).any():
        return None, ids
    if not _are_counts(counts).all():
        raise PromptError(f"position_ids is {show(value)}; it must count tokens, from 0 or more.")
    # Counts that only number the columns, pads and all, are a default and mark nothing.
    on_axes = ids[1:] if (ids != counts).any() else None
    return None if (counts == kept.nonzero()[1]).all() else counts.astype(np.int64), on_axes


def _are_counts(numbers: Array) -> Array:
    is_whole: Array = numbers % 1 == 0
    return (numbers >= 0) & (numbers < MAX_INTEGER) & is_whole


def _starts(counts: Array, bounds: Array, is_packed: bool) -> Array:
    starts = counts[bounds[:-1]]
    # Packed documents that all start from one number are whole: the collator counts from it.
    return starts - starts[0] if is_packed and (starts == starts[0]).all() else starts


def _agreed(found: Mapping[str, Array]) -> Array:
    (first, bounds), *others = found.items()
    for name, other in others:
        if not np.array_equal(bounds, other):
            raise PromptError(
                f"{first} and {name} disagree on where documents start: "
                f"{show(bounds[:-1].tolist())} and {show(other[:-1].tolist())}, counted in "
                "unpadded tokens. Pass only the one that is right."
            )
    return bounds


def _compact(indices: Array) -> slice | Array:
    first, last = indices.item(0), indices.item(-1)
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices


def _indices(tokens: slice | Array) -> Array:
    return np.arange(tokens.start, tokens.stop) if isinstance(tokens, slice) else tokens
