"""Diverts the functions that apply cos and sin, for patched models only.

Attention layers call those functions as globals of their Python module, whatever hooks or wrappers
stand around the layer. A dispatcher there passes on every call, except one that holds a `Handle`,
which only a patched model produces. It reads a call as the attention wrote it, and never by the
function's signature, since another library may put any function there.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from torch import nn

from ropecore_hosts.transformers.diversions import Function, Site

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_APPLIES_ROTATION = re.compile(r"_?apply\w*_(rotary|rope)(_\w+)?")
_MISUSE = (
    "cos and sin were used as tensors ({}), but in a model patched by ropecore they can only be "
    "passed to the model's own function that applies them."
)


class Handle:
    """Stands where cos or sin would. It is no tensor, so any use but a diverted one fails."""

    def rotate(self, function: str, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError

    def to(self, *args: Any, **kwargs: Any) -> Handle:
        """Device hooks call this. The positions move when they meet q."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_MISUSE.format(f".{name}"))

    def __getitem__(self, index: Any) -> Any:
        refuse("indexing")

    def __mul__(self, *operands: object) -> NoReturn:
        refuse("arithmetic")

    __neg__ = __rmul__ = __mul__


def refuse(use: str) -> NoReturn:
    raise TypeError(_MISUSE.format(use))


def functions_near(model: nn.Module) -> set[str]:
    """As "module:name", the functions that the code of `model` may apply its rotation with."""
    homes = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
    return {
        f"{home}:{name}"
        for home in homes & sys.modules.keys()
        for name, value in vars(sys.modules[home]).items()
        if _APPLIES_ROTATION.fullmatch(name) and callable(value)
    }


def sites(functions: Iterable[str]) -> list[Site]:
    return [_site(function) for function in functions]


def unsqueeze_dim(args: Args, kwargs: Kwargs) -> int | None:
    return args[-1] if args and type(args[-1]) is int else kwargs.get("unsqueeze_dim")


@functools.cache
def _site(function: str) -> Site:
    home, _, name = function.partition(":")
    if name not in vars(importlib.import_module(home)):
        raise ImportError(
            f"This patched model rotates through {name}, which {home} no longer has. Open it with "
            "the transformers release that stored it, and use save_pretrained."
        )
    return Site(home, name, _dispatcher)


def _dispatcher(site: Site, stock: Function) -> Function:
    function = f"{site.owner}:{site.name}"

    def dispatcher(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, Handle):
                return value.rotate(function, stock, args, kwargs)
        return stock(*args, **kwargs)

    return dispatcher
