"""Turns what people write into typed values: `4`, `4.0` and `"4.0"` are one number.

Each converter raises a ValueError that says what it expected.
"""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def _as_float(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def to_number(value: Any, positive: bool) -> float:
    number = _as_float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        raise ValueError(f"a finite number {'above 0' if positive else 'of 0 or more'}")
    return number


def to_integer(value: Any, minimum: int, maximum: int) -> int:
    if type(value) is int and minimum <= value <= maximum:
        return value
    number = _as_float(value)
    if not (number.is_integer() and minimum <= number <= maximum):
        raise ValueError(f"a whole number from {minimum} to {maximum}")
    return int(number)


def to_flag(value: Any) -> bool:
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    if isinstance(value, bool) or _as_float(value) in (0, 1):
        return bool(float(value))
    raise ValueError("true or false")


def to_string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value.strip()


def to_tuple(value: Any, convert: Callable[..., T], *bounds: Any) -> tuple[T, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError("a list")
    try:
        return tuple(convert(entry, *bounds) for entry in value)
    except ValueError as expected:
        raise ValueError(f"a list in which each entry is {expected}") from None


def same(first: Any, second: Any) -> bool:
    """Whether two written values mean the same."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return all(same(first.get(key), second.get(key)) for key in first.keys() | second.keys())
    if isinstance(first, float) and isinstance(second, float) and math.isnan(first):
        return math.isnan(second)
    if isinstance(first, bool) or isinstance(second, bool):
        return str(first).lower() == str(second).lower() or bool(first == second)
    return bool(first == second) or _as_float(first) == _as_float(second)
