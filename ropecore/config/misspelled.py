"""Warns of a rope key whose own name is mistyped, so that nothing would ever read it."""

import difflib
import re

from ropecore.config.rope_block import BLOCK_KEYS, ROPE_KEYS
from ropecore.config.view import Config, ReadLog

_KNOWN = {key.replace("_", ""): key for key in (*BLOCK_KEYS, *ROPE_KEYS)}
# About one wrong letter. Real keys that only add a word, as in "local_rope_theta", lie below it.
_LIKENESS = 0.88


def report_misspelled(section: Config, log: ReadLog) -> None:
    for key, value in section._data.items():
        if value is None or key in _KNOWN.values() or section.path(key) in log.read:
            continue
        letters = re.sub("[^a-z]", "", key[:100].lower())
        for near in difflib.get_close_matches(letters, _KNOWN, 1, _LIKENESS):
            section.warn(key, f"was ignored: no such key is read. Did you mean {_KNOWN[near]!r}?")
