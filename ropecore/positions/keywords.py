"""Sorts the keywords of a call.

A processor's outputs may be passed whole, so most unknown keywords are dropped. Those whose names
say that they were meant to move positions must not be.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ropecore.config.watch import words
from ropecore.errors import PromptError, show, warn
from ropecore.positions.outputs import Outputs
from ropecore.positions.packing import MARKS

_MOVING = (
    "start begin first offset offsets shift delta deltas past prefix computed cached cursor pos "
    "position positions starts initial origin base skip history"
)
_PACKING = (
    "pack packed packing seqlens lens lengths segment segments doc document documents sequence "
    "boundaries bounds"
)
_REMEDIES = {
    **dict.fromkeys(
        _MOVING.split(),
        "For the tokens after a cached prefix, pass the whole sequence, and take "
        "slice(start, stop) of its positions.",
    ),
    **dict.fromkeys(_PACKING.split(), f"Packing is read from {', '.join(MARKS)}."),
}
_MISNAMED = {
    **dict.fromkeys(
        ("mask", "attn_mask", "attention_masks", "pad_mask", "padding_mask"), "Use attention_mask."
    ),
    "text_row": "Only batch_positions takes it.",
    **dict.fromkeys(
        ("cache_len", "cache_length", "context_len", "context_length", "kv_len", "kv_length"),
        _REMEDIES["past"],
    ),
    **dict.fromkeys(
        ("seq_id", "seq_ids", "seq_index", "seq_indices", "sample_ids", "decoder_segment_ids"),
        _REMEDIES["packed"],
    ),
}
# A name with one of these words describes something other than the tokens' places.
_OTHER_THINGS = re.compile(
    "image|video|audio|vision|pixel|patch|feature|mapping|label|second|coder"
)


@lru_cache(maxsize=256)
def are_plain(names: tuple[str, ...]) -> bool:
    """Whether none of these keywords marks packing, or is suspect."""
    return not any(name in MARKS or "cu_seq" in name or _remedy(name) for name in names)


def refuse_unknown_bounds(given: Mapping[str, Any]) -> None:
    # Beside bounds that are read, collators repeat them for the keys.
    names = [name for name, value in given.items() if "cu_seq" in name and value is not None]
    if names and not any(name in MARKS for name in names):
        raise PromptError(f"{show(names[0])} looks like packing, but is not read. Use cu_seqlens.")


def warn_of_dropped(given: Mapping[str, Any], outputs: Outputs) -> None:
    for name, value in given.items():
        if value is not None and (remedy := _remedy(name)) and not outputs.was_asked_for(name):
            warn(f"The keyword {show(name)} was ignored, and moved no position. {remedy}")


def _remedy(name: str) -> str | None:
    if name in MARKS or "cu_seq" in name or _OTHER_THINGS.search(name):
        return _MISNAMED.get(name)
    return _MISNAMED.get(name) or next(filter(None, map(_REMEDIES.get, words(name))), None)
