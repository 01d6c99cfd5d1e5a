"""Finds the runs of equal codes that mark a prompt's media."""

from collections.abc import Mapping, Sequence

from ropecore.extension import load_extension
from ropecore.positions.arrays import INT64, Array


def find_runs(codes: Array) -> list[tuple[int, int, int]]:
    """The code, start and stop of each run, except for runs of 0."""
    if codes.dtype is INT64 and codes.strides == (8,) and (native := load_extension()):
        return native.find_runs(codes)  # type: ignore[no-any-return]
    if not len(codes):
        return []
    ends = ((codes[1:] != codes[:-1]).nonzero()[0] + 1).tolist()
    starts = [0, *ends]
    runs = zip(codes[starts].tolist(), starts, [*ends, len(codes)], strict=True)
    return [run for run in runs if run[0]]


def runs_fit(
    token_ids: Array, runs: Sequence[tuple[str, int, int]], placeholders: Mapping[str, int]
) -> bool:
    """True only if each run holds just its placeholder, and none lies between runs.

    False asks for a closer look.
    """
    is_plain = token_ids.dtype is INT64 and token_ids.strides == (8,) and type(placeholders) is dict
    if is_plain and (native := load_extension()):
        return native.runs_fit(token_ids, runs, placeholders)  # type: ignore[no-any-return]
    return False
