"""Reads JSON files, and explains the ways in which hand-edited ones go wrong."""

import contextlib
import json
import os
from typing import Any, BinaryIO

from ropecore.config.values import same
from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_CONFIG_BYTES, MAX_NESTING

GGUF = (
    "is in GGUF format, which holds converted weights. A converter may reorder the channels of q "
    "and k, so the original config may not fit them. Pass the original model's config, or give "
    "the file's rope metadata to get_rope."
)
_NOT_WEIGHTS = "Pass config.json, not the weights."


def read_json(
    file: str | os.PathLike[str] | BinaryIO,
    source: str,
    max_bytes: int = MAX_CONFIG_BYTES,
    advice: str = _NOT_WEIGHTS,
) -> dict[str, Any]:
    """The JSON object in a file. `advice` is for a file that is too large, or is not text."""
    try:
        with contextlib.ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(open(file, "rb"))
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{source}: cannot be read: {error.strerror}.") from None
    if raw.startswith(b"GGUF"):
        raise ConfigError(f"{source}: {GGUF}")
    if len(raw) > max_bytes:
        raise ConfigError(f"{source}: is larger than the limit of {max_bytes >> 20} MiB. {advice}")
    return parse_json(raw, source, advice)


def parse_json(raw: bytes, source: str, advice: str = _NOT_WEIGHTS) -> dict[str, Any]:
    """The JSON object in `raw`, which may be UTF-8, -16 or -32, with or without a mark."""

    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in pairs:
            if key in data and not same(data[key], value):
                are_blocks = isinstance(value, dict) and isinstance(data[key], dict)
                raise ConfigError(
                    f"{source}: the key {show(key)} is given twice, as {show(data[key])} and as "
                    f"{show(value)}. {'Merge the two into one' if are_blocks else 'Keep one'}."
                )
            data[key] = value
        return data

    try:
        data = json.loads(raw, object_pairs_hook=without_conflicts)
    except ConfigError:
        raise
    except UnicodeDecodeError as error:
        if b"\0" in raw:
            raise ConfigError(f"{source}: is binary, not JSON text. {advice}") from None
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}, line {line}: is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{source}{_explain(error, advice)}") from None
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise ConfigError(f"{source}: holds a number with thousands of digits.") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{source}: holds {show(data)}; it must hold an object, in braces.")
    return data


def too_deep(source: str) -> ConfigError:
    return ConfigError(f"{source}: is nested deeper than the limit of {MAX_NESTING} levels.")


def _explain(error: json.JSONDecodeError, advice: str) -> str:
    text = error.doc
    if "\0" in text:
        return f": is binary, not JSON text. {advice}"
    if not text.strip():
        return ": the file is empty. Download or save it again."
    if text.startswith("version https://git-lfs"):
        return ", line 1: is a Git LFS pointer, not the file itself. Run `git lfs pull`."
    at = error.pos
    before, rest = text[:at].rstrip(), text[at:]
    if before.endswith(",") and rest.startswith(("}", "]")):
        at, cause = len(before) - 1, "a trailing comma. Remove it"
    elif "trailing comma" in error.msg:  # From Python 3.13, which points at the comma itself.
        cause = "a trailing comma. Remove it"
    elif rest.startswith(("//", "/*", "#")):
        cause = "a comment, which JSON does not allow. Remove it"
    elif rest.startswith(("```", "~~~")):
        cause = "a Markdown fence. Keep only the JSON inside it"
    elif rest.startswith(tuple("'\u2018\u2019\u201c\u201d")):
        cause = 'the wrong kind of quote. Use straight double quotes (")'
    elif rest.startswith(("True", "False", "None")):
        cause = "a Python constant. Write true, false or null"
    elif not rest.strip():
        cause = "the text ends early. Is a closing brace missing, or the file cut short?"
    else:
        cause = f"not valid JSON at {show(rest[:20])}: {error.msg}"
    line = text.count("\n", 0, at) + 1
    return f", line {line}: {cause}{'' if cause.endswith('?') else '.'}"
