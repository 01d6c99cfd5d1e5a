"""Splits what a processor emits into unpadded sequences, and joins their positions again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ropecore.errors import PromptError, show
from ropecore.positions.arrays import Array, as_integers, as_numbers
from ropecore.positions.outputs import Outputs
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions, as_tensor

if TYPE_CHECKING:
    import torch

Place = Callable[[Prompt], Positions]

_TYPES = "mm_token_type_ids"
# The name under which transformers' packing collator emits cumulative lengths.
_COLLATED_BOUNDS = "cu_seq_lens_q"


class _Document(NamedTuple):
    row: int
    tokens: slice | Array  # an index array only where pads lie inside the document


def sequence_positions(place: Place, input_ids: Any, given: Mapping[str, Any]) -> Positions:
    token_ids = one_sequence("input_ids", input_ids)
    types = _like(token_ids, _TYPES, given.get(_TYPES), one_sequence)
    mask = _like(token_ids, "attention_mask", given.get("attention_mask"), one_sequence)
    bounds = _written_bounds(given, given.get("cu_seqlens"))
    counted = _counted(given, len(token_ids))
    if (
        (mask is not None and (mask != 1).any())
        or (bounds is not None and bounds.size > 2)
        or (counted is not None and (counted.ravel()[1:] == counted.ravel()[:1]).any())
    ):
        raise PromptError("positions takes one unpadded, unpacked sequence. Use batch_positions.")
    outputs = Outputs(given)
    positions = place(Prompt(token_ids, types, outputs))
    outputs.check_all_taken()
    return positions


def batch_positions(
    place: Place,
    axes: int,
    input_ids: Any,
    attention_mask: Any,
    cu_seqlens: Any,
    text_row: bool,
    given: Mapping[str, Any],
) -> tuple[torch.Tensor, torch.Tensor]:
    token_ids = as_integers("input_ids", input_ids)
    if token_ids.ndim != 2:
        raise PromptError(
            f"input_ids has the shape {list(token_ids.shape)}; batch_positions takes [B, T]. For "
            "one sequence, use positions."
        )
    types = _like(token_ids, _TYPES, given.get(_TYPES), as_integers)
    mask = _like(token_ids, "attention_mask", attention_mask, as_integers)
    rows, length = token_ids.shape
    bounds = _written_bounds(given, cu_seqlens)
    counted = _counted(given, length, rows)
    outputs = Outputs(given)
    # One plain row is the usual call, and splitting and joining would be a quarter of its time.
    is_plain = rows == 1 and bounds is None and counted is None and not text_row
    if is_plain and (mask is None or (mask == 1).all()):
        whole = place(Prompt(token_ids[0], None if types is None else types[0], outputs))
        outputs.check_all_taken()
        return as_tensor(whole._ids[:, None]), as_tensor(np.array(whole.delta, ndmin=2))

    if mask is None:
        documents = [_Document(row, slice(0, length)) for row in range(rows)]
    else:
        documents = [document for row in range(rows) for document in _masked(row, mask[row])]
    if bounds is not None:
        documents = _split(documents, bounds)
    elif counted is not None:
        documents = [part for whole in documents for part in _restarted(whole, counted)]

    placed = []
    for document in documents:
        own_types = None if types is None else types[document]
        try:
            placed.append(place(Prompt(token_ids[document], own_types, outputs, len(documents))))
        except PromptError as error:
            raise PromptError(f"{_where(document, documents)}{error}") from None
    if not documents:  # The plugin must still open its queues, or left-over items go unnoticed.
        place(Prompt(np.zeros(0, np.int64), None, outputs))
    outputs.check_all_taken()
    ids, deltas = _join(documents, placed, (axes, rows, length), bool(text_row))
    return as_tensor(ids), as_tensor(deltas)


def one_sequence(name: str, value: Any) -> Array:
    array = as_integers(name, value)
    if array.ndim == 2 and len(array) == 1:
        return array.reshape(-1)
    if array.ndim != 1:
        raise PromptError(
            f"{name} has the shape {list(array.shape)}; one sequence is [T] or [1, T]. For a "
            "batch, use batch_positions."
        )
    return array


def _like(
    token_ids: Array, name: str, value: Any, read: Callable[[str, Any], Array]
) -> Array | None:
    if value is None:
        return None
    array = read(name, value)
    if array.shape != token_ids.shape:
        raise PromptError(
            f"{name} has the shape {list(array.shape)}, but input_ids has {list(token_ids.shape)}."
        )
    return array


def _written_bounds(given: Mapping[str, Any], cu_seqlens: Any) -> Array | None:
    if (bounds := given.get(_COLLATED_BOUNDS) if cu_seqlens is None else cu_seqlens) is not None:
        return as_integers("cu_seqlens", bounds)
    for name in given:
        if "cu_seq" in name and given[name] is not None:
            raise PromptError(f"{show(name)} looks like packing, but is not read. Use cu_seqlens.")
    return None


def _counted(given: Mapping[str, Any], length: int, rows: int = 1) -> Array | None:
    """One-axis `position_ids`. By default, transformers' collator marks packing by nothing else."""
    if (value := given.get("position_ids")) is None:
        return None
    counted = np.nan_to_num(as_numbers("position_ids", value))
    fits = counted.shape in ((length,), (1, length), (rows, length))
    return np.broadcast_to(counted, (rows, length)) if fits else None


def _restarted(document: _Document, counted: Array) -> list[_Document]:
    """Cut a document wherever the count returns to its first value."""
    count, tokens = counted[document], _indices(document.tokens)
    bounds = [*(count == count[:1]).nonzero()[0].tolist(), len(count)]
    return [_Document(document.row, _compact(tokens[a:b])) for a, b in pairwise(bounds)]


def _masked(row: int, mask: Array) -> list[_Document]:
    kept = (mask != 0).nonzero()[0]
    if not len(kept):
        return []
    numbers = mask[_compact(kept)]
    starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()]
    order = numbers[starts].tolist()
    if min(order) < 0 or len(set(order)) < len(order):
        raise PromptError(
            f"Row {row} of attention_mask holds the runs {show(order)}. Use 0 for pads, and 1, 2, "
            "3... for documents, each in one piece."
        )
    return [_Document(row, _compact(kept[a:b])) for a, b in pairwise([*starts, len(kept)])]


def _compact(indices: Array) -> slice | Array:
    first, last = indices.item(0), indices.item(-1)
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices


def _indices(tokens: slice | Array) -> Array:
    return np.arange(tokens.start, tokens.stop) if isinstance(tokens, slice) else tokens


def _split(documents: list[_Document], bounds: Array) -> list[_Document]:
    """Cut documents at `bounds`, which count the batch's unpadded tokens row after row."""
    tokens = [_indices(document.tokens) for document in documents]
    ends = np.cumsum([0, *map(len, tokens)])
    if (
        bounds.ndim != 1
        or (bounds[1:] < bounds[:-1]).any()
        or not np.isin(ends, bounds).all()
        or (bounds[0], bounds[-1]) != (0, ends[-1])
    ):
        raise PromptError(
            f"cu_seqlens is {show(bounds.tolist())}. It must rise from 0 to {ends[-1]}, the number "
            f"of unpadded tokens, and hold the end of each row: {show(ends[1:].tolist())}."
        )
    cuts = np.unique(bounds).astype(np.int64)
    at = np.searchsorted(cuts, ends)
    return [
        _Document(document.row, _compact(tokens[i][a:b]))
        for i, document in enumerate(documents)
        for a, b in pairwise(cuts[at[i] : at[i + 1] + 1] - ends[i])
    ]


def _where(document: _Document, documents: list[_Document]) -> str:
    in_row = [each for each in documents if each.row == document.row]
    if len(in_row) > 1:
        index = next(i for i, each in enumerate(in_row) if each is document)
        return f"Row {document.row}, document {index}: "
    return f"Row {document.row}: " if len(documents) > 1 else ""


def _join(
    documents: list[_Document], placed: list[Positions], shape: tuple[int, int, int], text_row: bool
) -> tuple[Array, Array]:
    axes, rows, length = shape
    floats = [each._ids.dtype for each in placed if each._ids.dtype.kind == "f"]
    ids = np.zeros((axes + text_row, rows, length), np.result_type(*floats) if floats else np.int64)
    deltas = np.zeros((rows, 1), np.float64 if floats else np.int64)
    before = [0] * rows
    for (row, tokens), positions in zip(documents, placed, strict=True):
        ids[-axes:, row, tokens] = positions._ids
        if text_row:
            ids[0, row, tokens] = np.arange(len(positions))
        deltas[row] = positions.delta - before[row]  # Decoding goes on from the last document.
        before[row] += len(positions)
    return ids, deltas
