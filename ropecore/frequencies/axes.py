"""Axis maps: from the sizes of M-RoPE's sections to the axis of each pair."""

from collections.abc import Sequence


def chunked_axes(sections: Sequence[int]) -> tuple[int, ...]:
    """Each axis takes a run of pairs: [2, 1, 1] gives (0, 0, 1, 2)."""
    return tuple(axis for axis, size in enumerate(sections) for _ in range(size))


def interleaved_axes(sections: Sequence[int]) -> tuple[int, ...]:
    """Axes take turns, and axis 0 fills in for a spent one: [3, 1, 1] gives (0, 1, 2, 0, 0)."""
    count = len(sections)
    return tuple(i % count if i // count < sections[i % count] else 0 for i in range(sum(sections)))


def fit_interleaved(sections: Sequence[int], pairs: int) -> tuple[int, ...]:
    """The sections that result when axes take turns over exactly `pairs` pairs.

    Turns past the last pair are lost, and spare pairs go to axis 0: [1, 3, 3] over 5 is (2, 2, 1).
    """
    count = len(sections)
    later = [min(sections[axis], len(range(axis, pairs, count))) for axis in range(1, count)]
    return (pairs - sum(later), *later)
