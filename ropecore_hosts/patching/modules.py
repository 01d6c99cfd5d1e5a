"""Finding and replacing the modules of a host's model."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn


def outermost(module: nn.Module, kind: type) -> Iterator[Any]:
    """The modules of this class that no other one of it holds."""
    if isinstance(module, kind):
        yield module
    else:
        for child in module.children():
            yield from outermost(child, kind)


def swap_modules(root: nn.Module, replacements: Mapping[Any, nn.Module]) -> None:
    """Replace submodules, under every parent that holds them."""
    for parent in list(root.modules()):
        for name, child in parent._modules.items():
            if child in replacements and replacements[child] is not parent:
                parent._modules[name] = replacements[child]
