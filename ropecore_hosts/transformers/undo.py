"""The record of what a patch set on each module, for `unpatch`.

Each module keeps its own. So the record follows the module through copies, pickles and wrappers,
and makes no reference cycle that would keep deleted weights in memory.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from torch import nn

from ropecore_hosts.patching.edits import ABSENT, Write
from ropecore_hosts.patching.stored import Stored

Change = tuple[nn.Module, str, object]  # a module, a plain attribute, and its value

_RECORD = "_ropecore_undo"


class Undo(Stored):
    """The attributes of one module that a patch added, and the old values of those it replaced."""

    def __init__(self, is_root: bool = False) -> None:
        self.added: list[str] = []
        self.replaced: dict[str, Any] = {}
        self.is_root = is_root


def record(module: nn.Module) -> Undo | None:
    return vars(module).get(_RECORD)


def assigned(root: nn.Module, changes: Iterable[Change]) -> Iterator[Write]:
    """Set plain attributes, and remember what they were."""
    records = {root: Undo(is_root=True)}
    for module, name, value in changes:
        undo = records.setdefault(module, Undo())
        if name in vars(module):
            undo.replaced[name] = vars(module)[name]
        else:
            undo.added.append(name)
        yield vars(module), name, value
    yield from ((vars(module), _RECORD, undo) for module, undo in records.items())


def taken_back(module: nn.Module, undo: Undo, keep: Iterable[str] = ()) -> Iterator[Write]:
    values = undo.replaced | dict.fromkeys([*undo.added, _RECORD], ABSENT)
    yield from ((vars(module), name, x) for name, x in values.items() if name not in keep)
