"""Warns of a rope key that is mistyped or outside its block, so that nothing would read it."""

import difflib
import re

from ropecore.config.rope_block import BLOCK_KEYS, ORIGINAL_LENGTH, ROPE_KEYS
from ropecore.config.values import same
from ropecore.config.view import Config, ReadLog

_KNOWN = {key.replace("_", ""): key for key in (*BLOCK_KEYS, *ROPE_KEYS, ORIGINAL_LENGTH)}
# About one wrong letter. Real keys that only add a word, as in "local_rope_theta", lie below it.
_LIKENESS = 0.88
# What a block leaves behind when it is pasted without its braces. "type" alone could be anything's.
_BLOCK_ONLY = (
    "rope_type",
    "factor",
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "low_freq_factor",
    "high_freq_factor",
    "short_factor",
    "long_factor",
    "mrope_section",
)


def report_misspelled(section: Config, log: ReadLog) -> None:
    for key, value in section._data.items():
        if value is None or key in _KNOWN.values() or section.path(key) in log.read:
            continue
        if key in _BLOCK_ONLY:
            if value != "default" and not _repeats_block(section, key):
                section.warn(
                    key, "was ignored: it is read only inside rope_scaling. Move it there."
                )
        elif meant := _meant(key, value):
            section.warn(key, f"was ignored: no such key is read. Did you mean {meant!r}?")


def _meant(key: str, value: object) -> str | None:
    letters = re.sub("[^a-z]", "", key[:100].lower())
    if near := difflib.get_close_matches(letters, _KNOWN, 1, _LIKENESS):
        return _KNOWN[near[0]]
    is_block = (
        isinstance(value, dict) and "factor" in value and value.keys() & {"type", "rope_type"}
    )
    return "rope_scaling" if is_block else None


def _repeats_block(section: Config, key: str) -> bool:
    blocks = [section._data.get(name) for name in BLOCK_KEYS]
    return any(isinstance(b, dict) and same(b.get(key), section._data[key]) for b in blocks)
