"""Changes to a model that can be taken back.

Each module keeps the record of its own changes. So the record follows the module through copies,
pickles and wrappers, and makes no reference cycle that would keep deleted weights in memory.
"""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ropecore.integrations.transformers.stored import Stored

_RECORD = "_ropecore_undo"


class Undo(Stored):
    """The attributes of one module that a patch added, and the old values of those it replaced."""

    def __init__(self) -> None:
        self.added: list[str] = []
        self.replaced: dict[str, Any] = {}
        self.is_root = False


def record(module: nn.Module) -> Undo | None:
    return vars(module).get(_RECORD)


def mark_root(module: nn.Module) -> None:
    vars(module).setdefault(_RECORD, Undo()).is_root = True


def assign(module: nn.Module, name: str, value: object) -> None:
    """Set a plain attribute, and remember what it was."""
    undo = vars(module).setdefault(_RECORD, Undo())
    if name in vars(module):
        undo.replaced.setdefault(name, vars(module)[name])
    else:
        undo.added.append(name)
    vars(module)[name] = value


def take_back(module: nn.Module) -> None:
    if undo := vars(module).pop(_RECORD, None):
        vars(module).update(undo.replaced)
        for name in undo.added:
            vars(module).pop(name, None)


def swap_modules(root: nn.Module, replacements: Mapping[Any, nn.Module]) -> None:
    """Replace submodules, under every parent that holds them."""
    for parent in list(root.modules()):
        for name, child in parent._modules.items():
            if child in replacements and replacements[child] is not parent:
                parent._modules[name] = replacements[child]
