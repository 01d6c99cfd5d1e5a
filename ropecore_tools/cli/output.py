"""What a command returns, and how values become text that is safe for a terminal."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple


class Report(NamedTuple):
    data: dict[str, Any]  # printed with --json
    lines: list[str]  # printed without it
    status: int = 0


def plain(text: str) -> str:
    """`text` with escapes, line breaks and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cell(value: object) -> str:
    """A value as a table shows it."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.7g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return plain(str(value))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Rows of equal length, in aligned columns."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (
        [text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
        for row in cells
    )
    return [(indent + "  ".join(row)).rstrip() for row in padded]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def ranges(numbers: Sequence[int]) -> str:
    """Increasing numbers in short: "0-4, 6", or "1, 4, ... 58" where they end in an even stride."""
    if len(numbers) > 4 and (stride := numbers[-1] - numbers[-2]) > 1:
        first = len(numbers) - 2
        while first and numbers[first] - numbers[first - 1] == stride:
            first -= 1
        if len(numbers) - first > 4:
            return f"{ranges(numbers[: first + 1])}, {numbers[first + 1]}, ... {numbers[-1]}"
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def to_json(value: Any, indent: str = "") -> str:
    """Indented JSON in ASCII, with each list of plain values on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        entries = [f"{json.dumps(key)}: {to_json(entry, inner)}" for key, entry in value.items()]
        opening, closing = "{}"
    elif isinstance(value, list | tuple) and value and isinstance(value[0], dict | list | tuple):
        entries = [to_json(entry, inner) for entry in value]
        opening, closing = "[]"
    else:
        return json.dumps(value, allow_nan=False, default=str)
    return f"{opening}\n{inner}" + f",\n{inner}".join(entries) + f"\n{indent}{closing}"
