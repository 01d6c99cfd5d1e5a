"""Diverts the functions that apply cos and sin, for patched models only.

Attention layers call those functions as globals of their Python module, whatever hooks or wrappers
stand around the layer. A dispatcher there passes on every call, except one that holds a `Handle`,
which only a patched model produces. It stays for as long as some model needs it.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from torch import nn

_APPLIES_ROTATION = re.compile(r"_?apply\w*_(rotary|rope)(_\w+)?")
_ABSENT = object()
_MISUSE = (
    "cos and sin were used as tensors ({}), but in a model patched by ropecore they can only be "
    "passed to the model's own function that applies them."
)


class Handle:
    """Stands where cos or sin would. It is no tensor, so any use but a diverted one fails."""

    def rotate(self, function: str, stock: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def to(self, *args: Any, **kwargs: Any) -> Handle:
        """Device hooks call this. The positions move when they meet q."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_MISUSE.format(f".{name}"))

    def _refuse(self, *operands: object) -> NoReturn:
        raise TypeError(_MISUSE.format("indexing or arithmetic"))

    __getitem__ = __neg__ = __mul__ = __rmul__ = _refuse


class _Installed(NamedTuple):
    namespace: dict[str, Any]
    key: str
    before: object
    dispatcher: object

    @property
    def is_in_place(self) -> bool:
        return self.namespace.get(self.key) is self.dispatcher


_lock = threading.RLock()
_installed: dict[str, _Installed] = {}
_holders: weakref.WeakKeyDictionary[object, frozenset[str]] = weakref.WeakKeyDictionary()


def functions_near(model: nn.Module) -> set[str]:
    """As "module:name", the functions that the code of `model` may apply its rotation with."""
    homes = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
    return {
        f"{home}:{name}"
        for home in homes & sys.modules.keys()
        for name, value in vars(sys.modules[home]).items()
        if _APPLIES_ROTATION.fullmatch(name) and callable(value)
    }


def hold(holder: object, functions: Iterable[str]) -> None:
    """Keep dispatchers on `functions` until `holder` is released or collected."""
    with _lock:
        _holders[holder] = needed = frozenset(functions)
        for function in needed:
            if function not in _installed or not _is_reached(function):
                _remove(function)
                _installed[function] = _install(function)


def release(holder: object) -> None:
    with _lock:
        _holders.pop(holder, None)
        for function in set(_installed).difference(*_holders.values()):
            _remove(function)


def _slot(function: str) -> tuple[dict[str, Any], str, Callable[..., Any]]:
    """Where the dispatcher goes, and what is called there now."""
    home, _, name = function.partition(":")
    namespace = vars(importlib.import_module(home))
    if name not in namespace:
        raise ImportError(
            f"This patched model rotates through {name}, which {home} no longer has. Open it with "
            "the transformers release that stored it, and use save_pretrained."
        )
    if isinstance(target := namespace[name], nn.Module):
        # The `kernels` package turns the function into a module, and finds it again by its name.
        return vars(target), "forward", target.forward
    return namespace, name, target


def _is_reached(function: str) -> bool:
    """Whether the dispatcher is still what gets called. Other libraries replace these too."""
    return _slot(function)[2] is _installed[function].dispatcher


def _install(function: str) -> _Installed:
    namespace, key, stock = _slot(function)
    signature = inspect.signature(stock)
    names = tuple(signature.parameters)

    @functools.wraps(stock)
    def dispatcher(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, Handle):
                arguments = {names[index]: each for index, each in enumerate(args)}
                return value.rotate(function, stock, {**arguments, **kwargs})
        return stock(*args, **kwargs)

    # From a bound method, `wraps` may copy a stored signature that still holds `self`.
    vars(dispatcher)["__signature__"] = signature
    installed = _Installed(namespace, key, namespace.get(key, _ABSENT), dispatcher)
    namespace[key] = dispatcher
    return installed


def _remove(function: str) -> None:
    if (installed := _installed.pop(function, None)) and installed.is_in_place:
        if installed.before is _ABSENT:
            del installed.namespace[installed.key]
        else:
            installed.namespace[installed.key] = installed.before
