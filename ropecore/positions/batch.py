"""Splits what a processor emits into unpadded sequences, and joins their positions again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ropecore.errors import PromptError
from ropecore.positions import keywords
from ropecore.positions.arrays import Array, as_integers, check_size
from ropecore.positions.outputs import Outputs
from ropecore.positions.packing import Document, find_documents
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions, as_tensor

if TYPE_CHECKING:
    import torch

Place = Callable[[Prompt], Positions]

_TYPES = "mm_token_type_ids"


def sequence_positions(
    place: Place, input_ids: Any, given: Mapping[str, Any], axes: int = 1
) -> Positions:
    token_ids = one_sequence("input_ids", input_ids)
    types = _like(token_ids, _TYPES, given.get(_TYPES), one_sequence)
    mask = _like(token_ids, "attention_mask", given.get("attention_mask"), one_sequence)
    is_plain, documents = keywords.are_plain(tuple(given)), []
    is_padded = mask is not None and (mask != 1).any()
    if not (is_plain or is_padded):
        documents = find_documents((1, len(token_ids)), axes, None, given)
    if is_padded or len(documents) > 1:
        raise PromptError("positions takes one unpadded, unpacked sequence. Use batch_positions.")
    outputs = Outputs(given)
    positions = place(Prompt(token_ids, types, outputs))
    outputs.check_all_taken()
    if not is_plain:
        keywords.refuse_dropped(given, outputs, token_ids.shape[-1])
    return documents[0].checked(positions) if documents else positions


def batch_positions(
    place: Place,
    axes: int,
    input_ids: Any,
    attention_mask: Any,
    cu_seqlens: Any,
    text_row: bool,
    given: Mapping[str, Any],
) -> tuple[torch.Tensor, torch.Tensor]:
    token_ids, types, mask = read_batch(input_ids, attention_mask, given)
    # One plain row is the usual call, and splitting and joining would be a quarter of its time.
    is_plain = len(token_ids) == 1 and cu_seqlens is None and keywords.are_plain(tuple(given))
    if is_plain and not text_row and (mask is None or (mask == 1).all()):
        outputs = Outputs(given)
        whole = place(Prompt(token_ids[0], None if types is None else types[0], outputs))
        outputs.check_all_taken()
        return as_tensor(whole._ids[:, None]), as_tensor(np.array(whole.delta, ndmin=2))

    if cu_seqlens is not None:
        given = {**given, "cu_seqlens": cu_seqlens}
    documents, placed = place_documents(place, axes, token_ids, types, mask, given)
    ids, deltas = _join(documents, placed, (axes, *token_ids.shape), bool(text_row))
    return as_tensor(ids), as_tensor(deltas)


def read_batch(
    input_ids: Any, attention_mask: Any, given: Mapping[str, Any]
) -> tuple[Array, Array | None, Array | None]:
    """The token ids, token types and mask, each `[B, T]`."""
    token_ids = as_integers("input_ids", input_ids)
    check_size("input_ids", token_ids.size)
    if token_ids.ndim != 2:
        raise PromptError(
            f"input_ids has the shape {list(token_ids.shape)}; batch_positions takes [B, T]. For "
            "one sequence, use positions."
        )
    types = _like(token_ids, _TYPES, given.get(_TYPES), as_integers)
    return token_ids, types, _like(token_ids, "attention_mask", attention_mask, as_integers)


def place_documents(
    place: Place,
    axes: int,
    token_ids: Array,
    types: Array | None,
    mask: Array | None,
    given: Mapping[str, Any],
) -> tuple[list[Document], list[Positions]]:
    documents = find_documents(token_ids.shape, axes, mask, given)
    outputs, placed = Outputs(given), []
    for document in documents:
        own = document.row, document.tokens
        prompt = Prompt(
            token_ids[own], None if types is None else types[own], outputs, len(documents)
        )
        try:
            placed.append(document.checked(place(prompt)))
        except PromptError as error:
            raise PromptError(f"{_where(document, documents)}{error}") from None
    if not documents:  # The plugin must still open its queues, or left-over items go unnoticed.
        place(Prompt(np.zeros(0, np.int64), None, outputs))
    outputs.check_all_taken()
    keywords.refuse_dropped(given, outputs, token_ids.shape[-1])
    return documents, placed


def one_sequence(name: str, value: Any) -> Array:
    array = as_integers(name, value)
    check_size(name, array.size)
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


def _where(document: Document, documents: list[Document]) -> str:
    in_row = [each for each in documents if each.row == document.row]
    if len(in_row) > 1:
        index = next(i for i, each in enumerate(in_row) if each is document)
        return f"Row {document.row}, document {index}: "
    return f"Row {document.row}: " if len(documents) > 1 else ""


def _join(
    documents: list[Document], placed: list[Positions], shape: tuple[int, ...], text_row: bool
) -> tuple[Array, Array]:
    axes, rows, length = shape
    floats = [each._ids.dtype for each in placed if each._ids.dtype.kind == "f"]
    ids = np.zeros((axes + text_row, rows, length), np.result_type(*floats) if floats else np.int64)
    deltas = np.zeros((rows, 1), np.float64 if floats else np.int64)
    before = [0] * rows
    for (row, tokens, start, *_), positions in zip(documents, placed, strict=True):
        ids[-axes:, row, tokens] = positions._ids
        if text_row:
            ids[0, row, tokens] = np.arange(start, start + len(positions))
        deltas[row] = positions.delta - before[row]  # Decoding goes on from the last document.
        before[row] += len(positions)
    return ids, deltas
