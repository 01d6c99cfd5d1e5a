"""Watches what a plugin reads of a config and of its inputs, and can change a default under it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from ropecore.config.view import Config
from ropecore.positions.axial_inputs import AxialInputs
from ropecore.positions.prompt import Prompt

_GETTERS = ("integer", "number", "flag", "string", "integers", "numbers", "strings")
_INPUT_GETTERS = {
    Prompt: ("numbers",),
    AxialInputs: ("integer", "integers", "number", "flag", "array"),
}


class Read(NamedTuple):
    """One call of a typed getter."""

    keys: tuple[str, ...]
    getter: str
    path: str
    scope: str  # the layer type, for a key of its rope block
    value: Any
    is_written: bool
    architecture: str  # another than the loaded one, inside a wrapper

    @property
    def default(self) -> str | None:
        """The name of the default that it took, if it took one."""
        return None if self.is_written or self.value is None else self.scope + self.keys[0]


@dataclass
class Watch:
    defaults: dict[str, Any] = field(default_factory=dict)  # stand in for the plugin's
    reads: list[Read] = field(default_factory=list)
    nullable: set[str] = field(default_factory=set)  # the paths that `Config.get` read
    modalities: set[str] = field(default_factory=set)
    inputs: set[tuple[str, ...]] = field(default_factory=set)  # each by its spellings


_current: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watchable() -> Iterator[None]:
    """Let `watching` see the getters. Other threads are left as they are."""
    with ExitStack() as stack:
        for name in _GETTERS:
            stack.enter_context(mock.patch.object(Config, name, _config_getter(name)))
        for owner, names in _INPUT_GETTERS.items():
            for name in names:
                stack.enter_context(mock.patch.object(owner, name, _input_getter(owner, name)))
        stack.enter_context(mock.patch.object(Config, "get", _plain_getter))
        stack.enter_context(mock.patch.object(Prompt, "media", _media_getter()))
        yield


@contextmanager
def watching(defaults: dict[str, Any] | None = None) -> Iterator[Watch]:
    token = _current.set(watch := Watch(defaults or {}))
    try:
        with np.errstate(all="ignore" if defaults else None):  # A wrong default may be zero.
            yield watch
    finally:
        _current.reset(token)


def _config_getter(name: str) -> Callable[..., Any]:
    real = getattr(Config, name)

    def getter(config: Config, *keys: str, **options: Any) -> Any:
        value = real(config, *keys, **options)
        if (watch := _current.get()) is None:
            return value
        written = [key for key in keys if config._data.get(key) is not None]
        path = config.path((written or keys)[0])
        read = Read(keys, name, path, config._scope, value, bool(written), config.architecture)
        watch.reads.append(read)
        return watch.defaults.get(read.default or "", value)

    return getter


def _plain_getter(config: Config, key: str, default: Any = None) -> Any:
    # Only a default tells a null from an absent key.
    if default is not None and (watch := _current.get()):
        watch.nullable.add(config.path(key))
    return Mapping.get(config, key, default)


def _input_getter(owner: type, name: str) -> Callable[..., Any]:
    real = getattr(owner, name)

    def getter(inputs: object, *arguments: Any, **options: Any) -> Any:
        if watch := _current.get():
            watch.inputs.add(tuple(each for each in arguments if isinstance(each, str)))
        return real(inputs, *arguments, **options)

    return getter


def _media_getter() -> Callable[..., Any]:
    real = Prompt.media

    def media(prompt: Prompt, placeholders: Any, *arguments: Any, **options: Any) -> Any:
        if watch := _current.get():
            watch.modalities.update(placeholders)
        return real(prompt, placeholders, *arguments, **options)

    return media
