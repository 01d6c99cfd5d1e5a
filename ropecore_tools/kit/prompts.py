"""Makes new prompts from the cases: longer ones, damaged ones, and batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from ropecore.positions.result import Positions
from ropecore_tools.kit.vectors import TOKEN_TYPES, Case

Arguments = dict[str, Any]
Packing = Literal["padded on the left", "padded on the right", "packed into one row"]

# Beyond any vocabulary, so no family gives it a meaning.
_TEXT_TOKEN = 10_000_019
# The arguments that hold a value for each token, and that value for text.
_PER_TOKEN = {"input_ids": _TEXT_TOKEN, TOKEN_TYPES: 0}


def media_inputs(case: Case) -> Arguments:
    """The case's lists of items, such as grids."""
    return {
        k: v for k, v in case.arguments().items() if isinstance(v, list) and k not in _PER_TOKEN
    }


def options(case: Case) -> Arguments:
    """The case's inputs that hold for a whole call."""
    return {name: value for name, value in case.inputs.items() if not isinstance(value, list)}


def continued(case: Case, tokens: int) -> Arguments:
    arguments = case.arguments()
    for name in _PER_TOKEN.keys() & arguments.keys():
        arguments[name] = [*np.ravel(arguments[name]), *[_PER_TOKEN[name]] * tokens]
    return arguments


def damaged(case: Case, whole: Positions, stray: bool) -> Iterator[tuple[str, Arguments]]:
    """Versions of a prompt whose tokens and grids disagree."""
    # Where no output states an item's size, any number of placeholders is valid.
    if not media_inputs(case) or (last := _last_placeholder(case, whole)) is None:
        return
    indices = list(range(len(case.input_ids)))
    yield f"cut off before the placeholder at token {last}", _taken(case, indices[:last])
    yield f"without token {last}", _taken(case, indices[:last] + indices[last + 1 :])
    yield f"with token {last} doubled", _taken(case, indices[: last + 1] + indices[last:])
    if stray:
        ids = [*case.input_ids, _TEXT_TOKEN, case.input_ids[last], _TEXT_TOKEN]
        yield "with a stray placeholder", case.arguments() | {"input_ids": ids, TOKEN_TYPES: None}
    for name, entries in media_inputs(case).items():
        if entries and isinstance(entries[0], list):
            yield f"with its last entry of {name} missing", case.arguments() | {name: entries[:-1]}
            extra = [*entries, entries[-1]]
            yield f"with an entry of {name} left over", case.arguments() | {name: extra}


def batch(cases: Sequence[Case], packing: Packing) -> tuple[Arguments, list[tuple[int, slice]]]:
    """The cases as a processor would emit them, and each one's row and columns."""
    lengths = [len(case.input_ids) for case in cases]
    if packing == "packed into one row":
        ends = np.cumsum(lengths).tolist()
        places = [(0, slice(end - n, end)) for end, n in zip(ends, lengths, strict=True)]
    else:
        ends = lengths if packing == "padded on the right" else [max(lengths)] * len(cases)
        places = [(row, slice(end - lengths[row], end)) for row, end in enumerate(ends)]
    shape = (places[-1][0] + 1, max(ends))
    ids, types, mask = (np.zeros(shape, np.int64) for _ in range(3))
    lists: dict[str, list[Any]] = {}
    arguments: Arguments = {"input_ids": ids, "attention_mask": mask}
    for number, (case, place) in enumerate(zip(cases, places, strict=True), start=1):
        ids[place] = case.input_ids
        types[place] = np.ravel(case.inputs.get(TOKEN_TYPES, 0))
        mask[place] = number if packing == "packed into one row" else 1
        arguments |= options(case)
        for name, entries in media_inputs(case).items():
            lists.setdefault(name, []).extend(entries)
    typed = [TOKEN_TYPES in case.inputs for case in cases if media_inputs(case)]
    if typed and all(typed):
        arguments[TOKEN_TYPES] = types
    return arguments | {name: _rectangular(entries) for name, entries in lists.items()}, places


def _rectangular(entries: list[Any]) -> list[Any]:
    """Processors pad rows of different lengths, such as audio masks, with zeros."""
    if not entries or not isinstance(entries[0], list):
        return entries
    width = max(map(len, entries))
    return [row + [0] * (width - len(row)) for row in entries]


def _last_placeholder(case: Case, whole: Positions) -> int | None:
    if TOKEN_TYPES in case.inputs:
        media = np.ravel(case.inputs[TOKEN_TYPES]).nonzero()[0].tolist()
    else:
        blocks = [range(s.start, s.stop) for s in whole.segments if s.modality != "text"]
        media = [token for block in blocks for token in block]
        media = media or np.ptp(case.positions, axis=0).nonzero()[0].tolist()
    if not media:
        return None
    # Blocks may hold markers too, which a prompt can lack and still be valid.
    placeholder = Counter(case.input_ids[token] for token in media).most_common(1)[0][0]
    return max(int(token) for token in media if case.input_ids[token] == placeholder)


def _taken(case: Case, indices: list[int]) -> Arguments:
    arguments = case.arguments()
    for name in _PER_TOKEN.keys() & arguments.keys():
        arguments[name] = np.ravel(arguments[name])[indices]
    return arguments
