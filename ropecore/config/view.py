"""`Config`: the read-only, typed view of a config that plugins are given."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from ropecore.config import values
from ropecore.errors import ConfigError, show, warn
from ropecore.limits import MAX_INTEGER
from ropecore.spec import ScalingInfo

T = TypeVar("T")
D = TypeVar("D")


class Required:
    """The default that says that there is none."""


REQUIRED = Required()
_NOTHING: Mapping[str, Any] = {}


class Built(NamedTuple):
    """What one spec was built from."""

    block: Config
    scaling: ScalingInfo
    pairs: int
    max_position: int | None


@dataclass
class ReadLog:
    """What one `load` has read, to report the defaults used and the keys left unread."""

    read: set[str] = field(default_factory=set)  # by path
    asked: set[str] = field(default_factory=set)  # by bare key, present or not
    must_read: dict[str, str] = field(default_factory=dict)  # path -> what to say if it is unread
    defaults: dict[str, Any] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set
    # For each key beside blocks keyed by layer type: its value, and those that the types used.
    fallbacks: dict[str, tuple[Any, list[Any]]] = field(default_factory=dict)
    sections: dict[str, Config] = field(default_factory=dict)  # searched for rope keys, by prefix
    blocks: dict[str, None] = field(default_factory=dict)  # the prefixes that gave a rope block
    nested: dict[str, tuple[Config, Config]] = field(default_factory=dict)  # wrapper and its text
    written: dict[str, Any] = field(default_factory=dict)  # the values of rope blocks, by path
    ignored: set[str] = field(default_factory=set)  # the part of `read` that was declared harmless
    assumed: dict[str, Any] = field(default_factory=dict)  # `defaults` again, by path
    nulls: dict[str, Any] = field(default_factory=dict)  # the defaults that replaced a null
    # By layer type and key: each value that was used, with its path.
    values: dict[str, dict[str, dict[Any, str]]] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)  # by layer type: the base's usual path
    built: list[Built] = field(default_factory=list)


class Origin(NamedTuple):
    """What all views of one config share."""

    source: str
    architecture: str = ""
    override: Mapping[str, Any] | None = None
    log: ReadLog | None = None
    part: str | None = None
    """None for a language model, else the part's name, or "" for a whole model of another kind."""
    said: set[str] | None = None
    """The warnings that were issued, which position hooks would otherwise repeat at each call."""


class Config(Mapping[str, Any]):
    """A config, or one section of it.

    The typed getters take one or more spellings of a key. They return the config's value, else
    the family's (see `with_defaults`), else `default`, and raise a `ConfigError` that names the
    file and key when there is none or it is malformed. A null counts as absent. As a mapping, a
    `Config` holds only what was written, with sections as `Config`s and lists as tuples.
    """

    __slots__ = ("_data", "_defaults", "_origin", "_paths", "_prefix", "_scope")

    def __init__(
        self,
        data: Mapping[str, Any],
        origin: Origin,
        prefix: str = "",
        defaults: Mapping[str, Any] = _NOTHING,
        paths: Mapping[str, str] = _NOTHING,
        scope: str = "",
    ) -> None:
        self._data = data
        self._origin = origin
        self._prefix = prefix
        self._defaults = defaults
        self._paths = paths  # for keys that were gathered from elsewhere in the file
        self._scope = scope  # qualifies the names under which defaults are reported

    @property
    def architecture(self) -> str:
        """The entry-point name by which the plugin was found."""
        return self._origin.architecture

    def with_defaults(self, **defaults: Any) -> Config:
        """A view in which the family's values stand in for absent keys. Earlier defaults win."""
        merged = {**defaults, **self._defaults}
        return Config(self._data, self._origin, self._prefix, merged, self._paths, self._scope)

    def with_values(self, **changes: Any) -> Config:
        """A view in which the given values replace the config's. None removes a key."""
        self.ignore(*changes)
        # A null head_dim means "derive it", which is also what removing it should mean.
        removed = {key for key, value in changes.items() if value is None} - {"head_dim"}
        data = {k: value for k, value in {**self._data, **changes}.items() if k not in removed}
        paths = {key: path for key, path in self._paths.items() if key not in removed}
        return Config(data, self._origin, self._prefix, self._defaults, paths, self._scope)

    def section(self, key: str) -> Config:
        """The nested section, which is empty when absent."""
        data = self._data.get(key)
        if data is None:
            data = _NOTHING
        elif not isinstance(data, dict):
            raise self.error(key, f"is {show(data)}; it must be an object, in braces.")
        defaults = self._defaults.get(key) or _NOTHING
        return Config(data, self._origin, f"{self.path(key)}.", defaults)

    def integer(
        self,
        *keys: str,
        default: D | Required = REQUIRED,
        minimum: int = 1,
        maximum: int = MAX_INTEGER,
    ) -> int | D:
        """A whole number. Pass `minimum=0` for a token id."""
        # Position hooks read several of these for every prompt, so the plain case is short.
        plain = self._data.get(keys[0]) if len(keys) == 1 and not self._origin.log else None
        if type(plain) is int and minimum <= plain <= maximum:
            return plain
        return self._get(keys, default, values.to_integer, minimum, maximum)

    def number(
        self, *keys: str, default: D | Required = REQUIRED, positive: bool = True
    ) -> float | D:
        """A finite number above 0, or with `positive=False`, of 0 or more."""
        return self._get(keys, default, values.to_number, positive)

    def flag(self, *keys: str, default: D | Required = REQUIRED) -> bool | D:
        return self._get(keys, default, values.to_flag)

    def string(self, *keys: str, default: D | Required = REQUIRED) -> str | D:
        return self._get(keys, default, values.to_string)

    def integers(
        self,
        *keys: str,
        default: D | Required = REQUIRED,
        minimum: int = 0,
        maximum: int = MAX_INTEGER,
    ) -> tuple[int, ...] | D:
        return self._get(keys, default, values.to_tuple, values.to_integer, minimum, maximum)

    def numbers(
        self, *keys: str, default: D | Required = REQUIRED, positive: bool = True
    ) -> tuple[float, ...] | D:
        return self._get(keys, default, values.to_tuple, values.to_number, positive)

    def strings(self, *keys: str, default: D | Required = REQUIRED) -> tuple[str, ...] | D:
        return self._get(keys, default, values.to_tuple, values.to_string)

    def ignore(self, *keys: str) -> None:
        """Declare keys, or whole sections, that have no bearing on the rotation, so none warns."""
        if log := self._origin.log:
            log.read.update(map(self.path, keys))
            log.ignored.update(map(self.path, keys))

    def path(self, key: str) -> str:
        """Where `key` stands in the file, such as "text_config.rope_theta"."""
        return self._paths.get(key) or self._prefix + key

    def error(self, key: str, problem: str) -> ConfigError:
        """An error to raise, which reads "<file>: <key> <problem>"."""
        return ConfigError(self._message(key, problem))

    def warn(self, key: str, problem: str) -> None:
        """Warn, in the words of `error`. Say what was used."""
        message, said = self._message(key, problem), self._origin.said
        if log := self._origin.log:
            log.warnings[message] = None
        elif said is None or message not in said:
            warn(message)
            if said is not None:
                said.add(message)

    def _unlogged(self, architecture: str = "") -> Config:
        """A view whose reads do not count, and whose warnings are dropped."""
        origin = self._origin._replace(
            architecture=architecture or self.architecture, log=ReadLog()
        )
        return Config(self._data, origin, self._prefix, self._defaults, self._paths, self._scope)

    def _message(self, key: str, problem: str) -> str:
        return f"{self._origin.source}: {printable(self.path(key))} {problem}"

    def _get(
        self, keys: tuple[str, ...], default: D | Required, convert: Callable[..., T], *bounds: Any
    ) -> T | D:
        log = self._origin.log
        if log:
            log.asked.update(keys)
            log.read.update(map(self.path, keys))
        found: str | None = None
        for key in keys:
            if (written := self._data.get(key)) is None:
                continue
            if found is None:
                found, value = key, written
            elif not values.same(value, written):
                first = f"{self.path(found)} is {show(value)}, which was used"
                self.warn(key, f"is {show(written)}, but {first}. Make them agree.")
        is_fallback = False
        if found is None:
            found = next((key for key in keys if self._defaults.get(key) is not None), keys[0])
            if (value := self._defaults.get(found, default)) is None:
                value = default
            is_fallback = value is default
            if value is REQUIRED:
                raise self.error(keys[0], "is missing, and has no default. Add it.")
            if log and value is not None:
                log.defaults[self._scope + keys[0]] = log.assumed[self.path(keys[0])] = value
                log.nulls |= {self.path(key): value for key in keys if self._is_null(key)}
        try:
            result = value if is_fallback else convert(value, *bounds)
        except ValueError as expected:
            raise self.error(found, f"is {show(value)}; it must be {expected}.") from None
        if log:
            self._note(log, keys[0], tuple(result) if isinstance(result, list) else result, found)
        return cast("T | D", result)

    def _is_null(self, key: str) -> bool:
        return self._data.get(key) is None and (key in self._data or key in self._paths)

    def __getitem__(self, key: str) -> Any:
        if log := self._origin.log:
            log.read.add(self.path(key))
            if isinstance(plain := self._data[key], int | float | str):
                self._note(log, key, plain, key)
        return self._frozen(self._data[key], self.path(key))

    def _note(self, log: ReadLog, name: str, value: Any, key: str) -> None:
        known = log.values.setdefault(self._scope, {}).setdefault(name, {})
        known.setdefault(value if isinstance(value, Hashable) else None, self.path(key))

    def _frozen(self, value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return Config(value, self._origin, f"{path}.")
        if isinstance(value, list | tuple):
            return tuple(self._frozen(entry, f"{path}[{i}]") for i, entry in enumerate(value))
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"Config({show(self._data)})"


def printable(text: str) -> str:
    """Text from a config as it is, unless it could disturb a terminal or drown a message."""
    return text if text.isprintable() and len(text) <= 200 else show(text)
