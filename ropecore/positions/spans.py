"""Positions from explicit spans, as engines describe a request."""

import operator
from collections.abc import Iterable, Mapping
from itertools import islice, pairwise
from typing import Any

from ropecore.errors import PromptError, show
from ropecore.limits import MAX_ITEMS
from ropecore.positions.arrays import check_size
from ropecore.positions.batch import Place, one_sequence
from ropecore.positions.outputs import Outputs
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions
from ropecore.protocols import MediaItem


def span_positions(place: Place, input_tokens: Any, items: Iterable[MediaItem] | None) -> Positions:
    token_ids = one_sequence("input_tokens", input_tokens)
    if not isinstance(items, Iterable | None):
        raise PromptError(f"mm_features is {show(items)}; it must list MediaItems.")
    listed = list(islice(() if items is None else items, MAX_ITEMS + 1))
    check_size("mm_features", len(listed), MAX_ITEMS)
    checked = [_checked(index, item, len(token_ids)) for index, item in enumerate(listed)]
    spans = sorted(checked, key=lambda span: (span.offset, span.length, span.modality))
    for first, second in pairwise(spans):
        shared = (first.offset, first.length) == (second.offset, second.length)
        if second.offset < first.offset + first.length and (
            not shared or first.modality == second.modality
        ):
            raise PromptError(
                f"{_describe(first)} overlaps {_describe(second)}. Only items of different "
                "modalities whose tokens interleave may overlap: give them the same span."
            )
    outputs = Outputs({}, spans)
    positions = place(Prompt(token_ids, None, outputs, spans=spans))
    outputs.check_all_taken()
    return positions


def _checked(index: int, item: MediaItem, tokens: int) -> MediaItem:
    try:
        span = MediaItem(
            item.modality, operator.index(item.offset), operator.index(item.length), item.data or {}
        )
    except (AttributeError, TypeError):
        span = None
    if span is None or not isinstance(span.modality, str) or not isinstance(span.data, Mapping):
        raise PromptError(
            f"mm_features[{index}] is {show(item)}; it must be a MediaItem, with a whole offset "
            "and length, and a mapping as its data."
        )
    if span.offset < 0 or span.length < 0 or span.offset + span.length > tokens:
        raise PromptError(
            f"mm_features[{index}], {_describe(span)}, lies outside the prompt's {tokens} tokens. "
            "Was the prompt truncated after the processor ran?"
        )
    return span


def _describe(span: MediaItem) -> str:
    return f"the {span.modality} of {span.length} tokens at token {span.offset}"
