"""Sorts the keywords of a call.

A processor's outputs may be passed whole, so most unknown keywords are dropped. Those whose names
say that they were meant to move positions are refused.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from operator import length_hint
from typing import Any

from ropecore.config.watch import words
from ropecore.errors import PromptError, show
from ropecore.positions.outputs import Outputs
from ropecore.positions.packing import MARKS, is_mark

_MASKS = "(attn|attention|pad|padding|input|token)_masks?|masks?"
# Each row: a whole name, a word anywhere in a name, and what to do instead.
_SUSPECTS = (
    (_MASKS, "", "Use attention_mask."),
    ("text_row", "", "Only batch_positions takes it."),
    (
        "(cache|context|kv)_len(gth)?s?",
        "start starts begin first offset offsets shift delta deltas past prefix computed cached "
        "cursor pos position positions initial origin base skip history",
        "For the tokens after a cached prefix, pass the whole sequence, and take "
        "slice(start, stop) of its positions.",
    ),
    (
        "(seq|sample|example)_(ids?|idx|index|indices)|attention_mask_in_length|block_mask"
        r"|(attn|attention)_bias|eos_idx|(\w+_)?seq_len",
        "pack packed packing seqlens seqlen qlen kvlen lens lengths segment segments subsegment "
        "segmentation doc docs document documents sequence subsequence boundaries bounds ranges cu "
        "cumulative cumsum splits indices indexes indptr",
        f"Packing is read from {', '.join(MARKS)}.",
    ),
)
# A name with one of these describes something other than the tokens' places.
_OTHER_THINGS = re.compile(
    "image|video|audio|vision|pixel|patch|feature|mapping|label|second|replacement|chunk_sample"
    "|^max_"
)


@lru_cache(maxsize=256)
def are_plain(names: tuple[str, ...]) -> bool:
    """Whether none of these keywords marks packing, or is suspect."""
    return not any(is_mark(name) or _remedy(name) for name in names)


def refuse_dropped(given: Mapping[str, Any], outputs: Outputs, tokens: int) -> None:
    for name, value in given.items():
        remedy = None if value is None or outputs.was_asked_for(name) else _remedy(name)
        if remedy and not _is_idle(name, value, tokens):
            raise PromptError(
                f"The keyword {show(name)} would move no position. {remedy} If it has no bearing "
                "on positions, leave it out."
            )


def _remedy(name: str) -> str | None:
    if is_mark(name) or name == "attention_mask" or _OTHER_THINGS.search(name):
        return None
    for whole, parts, remedy in _SUSPECTS:
        if re.fullmatch(whole, name) or set(words(name)) & set(parts.split()):
            return remedy
    return None


def _is_idle(name: str, value: Any, tokens: int) -> bool:
    """An offset of 0 moves nothing. Nor does the mask of another sequence, such as of a sound."""
    if re.fullmatch(_MASKS, name):
        while isinstance(value, list | tuple) and value and not isinstance(value[0], Real):
            value = value[0]
        shape = getattr(value, "shape", None) or (length_hint(value, tokens),)
        return bool(shape[-1] != tokens)
    return isinstance(value, int) and value in (0, tokens if name.endswith("seq_len") else 0)
