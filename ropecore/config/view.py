"""`Config`: the read-only, typed view of a config that plugins are given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sized
from typing import Any, NamedTuple, TypeVar, cast

from ropecore.config import values
from ropecore.config.log import Read, ReadLog, unwaived, waiver
from ropecore.errors import ConfigError, show, warn
from ropecore.limits import MAX_INTEGER

T = TypeVar("T")
D = TypeVar("D")


class Required:
    """The default that says that there is none."""


REQUIRED = Required()
_NOTHING: Mapping[str, Any] = {}


class Origin(NamedTuple):
    """What all views of one config share."""

    source: str
    architecture: str = ""
    override: Mapping[str, Any] | None = None
    log: ReadLog | None = None
    part: str | None = None
    """None for a language model, else the part's name, or "" for a whole model of another kind."""
    ignore: Collection[str] | None = ()
    """The keys that the caller has waived, or None for all."""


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
        return self._get("integer", keys, default, values.to_integer, minimum, maximum)

    def number(
        self, *keys: str, default: D | Required = REQUIRED, positive: bool = True
    ) -> float | D:
        """A finite number above 0, or with `positive=False`, of 0 or more."""
        return self._get("number", keys, default, values.to_number, positive)

    def flag(self, *keys: str, default: D | Required = REQUIRED) -> bool | D:
        return self._get("flag", keys, default, values.to_flag)

    def string(self, *keys: str, default: D | Required = REQUIRED) -> str | D:
        return self._get("string", keys, default, values.to_string)

    def integers(
        self,
        *keys: str,
        default: D | Required = REQUIRED,
        minimum: int = 0,
        maximum: int = MAX_INTEGER,
        count: int | None = None,
    ) -> tuple[int, ...] | D:
        """Whole numbers, `count` of them if that is given."""
        found = self._get(
            "integers", keys, default, values.to_tuple, values.to_integer, minimum, maximum
        )
        if isinstance(found, Sized) and count not in (None, len(found)):
            raise self.error(keys[0], f"has {len(found)} entries; it needs {count}.")
        return found

    def numbers(
        self, *keys: str, default: D | Required = REQUIRED, positive: bool = True
    ) -> tuple[float, ...] | D:
        return self._get("numbers", keys, default, values.to_tuple, values.to_number, positive)

    def strings(self, *keys: str, default: D | Required = REQUIRED) -> tuple[str, ...] | D:
        return self._get("strings", keys, default, values.to_tuple, values.to_string)

    def ignore(self, *keys: str) -> None:
        """Declare keys, or whole sections, that have no bearing on the rotation."""
        if log := self._origin.log:
            log.read.update(map(self.path, keys))
            log.ignored.update(map(self.path, keys))

    def path(self, key: str) -> str:
        """Where `key` stands in the file, such as "text_config.rope_theta"."""
        return self._paths.get(key) or self._prefix + key

    def error(self, key: str, problem: str) -> ConfigError:
        """An error to raise, which reads "<file>: <key> <problem>"."""
        return ConfigError(self._message(key, problem))

    def refuse(self, key: str, problem: str) -> None:
        """Make `load` raise `error(key, problem)`, unless its caller waives the key.

        This returns: go on with what the model's code would do.
        """
        if log := self._origin.log:
            log.refusals.setdefault(self.path(key), problem)
        else:
            raise_refusals({self.path(key): problem}, self._origin)

    def warn(self, key: str, problem: str) -> None:
        """Issue a `RopeWarning`. If the result may be wrong, `refuse` instead."""
        warn(self._message(key, problem))

    def _unlogged(self, architecture: str = "") -> Config:
        """A view whose reads do not count, and whose refusals are dropped."""
        origin = self._origin._replace(
            architecture=architecture or self.architecture, log=ReadLog()
        )
        return Config(self._data, origin, self._prefix, self._defaults, self._paths, self._scope)

    def _message(self, key: str, problem: str) -> str:
        return f"{self._origin.source}: {printable(self.path(key))} {problem}"

    def _get(
        self,
        getter: str,
        keys: tuple[str, ...],
        default: D | Required,
        convert: Callable[..., T],
        *bounds: Any,
    ) -> T | D:
        if log := self._origin.log:
            log.read.update(map(self.path, keys))
        written = [key for key in keys if self._data.get(key) is not None]
        if written:
            found, value = written[0], self._data[written[0]]
        else:
            found = next((key for key in keys if self._defaults.get(key) is not None), keys[0])
            value = default if self._defaults.get(found) is None else self._defaults[found]
        if value is REQUIRED:
            raise self.error(keys[0], "is missing, and has no default. Add it.")
        for key in written[1:]:
            if not values.same(value, other := self._data[key]):
                first = f"{self.path(found)} is {show(value)}"
                self.refuse(key, f"is {show(other)}, but {first}. Make them agree.")
        try:
            result = value if value is default and not written else convert(value, *bounds)
        except ValueError as expected:
            raise self.error(found, f"is {show(value)}; it must be {expected}.") from None
        if not log:
            return cast("T | D", result)
        read = self._note(log, getter, keys, found if written else keys[0], result)
        if read.default:
            log.nulls |= {self.path(key): value for key in keys if self._is_null(key)}
        return cast("T | D", log.stand_ins.get(read.default or "", result))

    def _note(self, log: ReadLog, getter: str, keys: tuple[str, ...], key: str, value: Any) -> Read:
        is_written = self._data.get(key) is not None
        read = Read(keys, getter, self.path(key), self._scope, value, is_written, self.architecture)
        log.reads.append(read)
        return read

    def _is_null(self, key: str) -> bool:
        return self._data.get(key) is None and (key in self._data or key in self._paths)

    def __getitem__(self, key: str) -> Any:
        if log := self._origin.log:
            log.read.add(self.path(key))
            if isinstance(plain := self._data[key], int | float | str):
                self._note(log, "item", (key,), key, plain)
        return self._frozen(self._data[key], self.path(key))

    def get(self, key: str, default: Any = None) -> Any:
        # Only a default tells a null from an absent key, which the kit then has to try.
        if default is not None and (log := self._origin.log):
            self._note(log, "get", (key,), key, None)
        return super().get(key, default)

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


def raise_refusals(refusals: Mapping[str, str], origin: Origin) -> None:
    """One error for all the keys that the caller has not waived, with the line that would."""
    if origin.ignore is None or not (left := unwaived(refusals, origin.ignore)):
        return
    lines = [f"{origin.source}: {printable(path)} {problem}" for path, problem in left.items()]
    names = ", ".join(show(name) for name in dict.fromkeys([*origin.ignore, *map(waiver, left)]))
    raise ConfigError("\n".join([*lines, f"To load it as it is, pass ignore=[{names}]."]))


def printable(text: str) -> str:
    """Text from a config as it is, unless it could disturb a terminal or drown a message."""
    return text if text.isprintable() and len(text) <= 200 else show(text)
