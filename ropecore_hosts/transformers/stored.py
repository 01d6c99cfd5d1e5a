"""The version of what a pickled patched model holds.

Stored pickles name `layer.PatchedRotary`, `positions.RopeIndex` and `edits.Undo`. Since format 2
they also name `fusing.Fusion`, `norms.Norm`, `towers.PatchedGridRotary`, `turns.Turns` with its
hooks, and `turns.check_cached_length`. All of these must stay where they are, and a change to the
state of any of them needs a new format.
"""

from typing import Any

from ropecore.errors import check_format

FORMAT = 2


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, "format": FORMAT}


def opened(state: dict[str, Any]) -> dict[str, Any]:
    check_format("patched model", state.get("format"), FORMAT)
    return {name: value for name, value in state.items() if name != "format"}


class Stored:
    """An object whose pickled state carries the format's version."""

    def __getstate__(self) -> dict[str, Any]:
        return stamped(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(opened(state))
