"""Parses config text, and explains the ways in which hand-edited files go wrong."""

import json
from typing import Any

from ropecore.config.values import same
from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_NESTING


def parse_json(raw: bytes, source: str) -> dict[str, Any]:
    """The JSON object in `raw`, which may be UTF-8, -16 or -32, with or without a mark."""
    text = _decode(raw, source)

    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in pairs:
            if key in data and not same(data[key], value):
                raise ConfigError(
                    f"{source}: the key {show(key)} is given twice, as {show(data[key])} and as "
                    f"{show(value)}. Keep one."
                )
            data[key] = value
        return data

    try:
        data = json.loads(text, object_pairs_hook=without_conflicts)
    except ConfigError:
        raise
    except json.JSONDecodeError as error:
        raise ConfigError(f"{source}{_explain(text, error)}") from None
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise ConfigError(f"{source}: holds a number with thousands of digits.") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{source}: holds {show(data)}; it must hold an object, in braces.")
    return data


def too_deep(source: str) -> ConfigError:
    return ConfigError(f"{source}: is nested deeper than the limit of {MAX_NESTING} levels.")


def _decode(raw: bytes, source: str) -> str:
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        if b"\0" not in raw:
            line = raw.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{source}, line {line}: is not UTF-8. Save it as UTF-8.") from None
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{source}: is binary, not JSON. Pass config.json, not the weights.")
    return text


def _explain(text: str, error: json.JSONDecodeError) -> str:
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
