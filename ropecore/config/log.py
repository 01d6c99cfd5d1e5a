"""`ReadLog`: the one record of what a plugin has read of a config, and of what it objects to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ropecore.config.view import Config
    from ropecore.spec import ScalingInfo

OVERRIDE = "the rope_scaling argument"


class Read(NamedTuple):
    """One call of a getter."""

    keys: tuple[str, ...]
    """The spellings that it asked for."""
    getter: str
    """The name of the typed getter, or "item" or "get" for the mapping's own."""
    path: str
    scope: str
    """The layer type and a dot, for a key of that type's rope block."""
    value: Any
    is_written: bool
    architecture: str
    """Inside a wrapper, that of its language model."""

    @property
    def default(self) -> str | None:
        """The name of the default that it took, if it took one."""
        return None if self.is_written or self.value is None else self.scope + self.keys[0]


class Built(NamedTuple):
    """What one spec was built from."""

    block: Config
    scaling: ScalingInfo
    pairs: int
    max_position: int | None


@dataclass
class ReadLog:
    """Keys go by their paths, such as "text_config.rope_theta"."""

    reads: list[Read] = field(default_factory=list)
    built: list[Built] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)  # errors, unless they are waived
    findings: dict[str, str] = field(default_factory=dict)  # right, and still worth a look
    stand_ins: dict[str, Any] = field(default_factory=dict)  # the kit tries these as the defaults

    read: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # the part of `read` that was declared harmless
    must_read: dict[str, str] = field(default_factory=dict)  # with what to say if it is unread
    nulls: dict[str, Any] = field(default_factory=dict)  # the defaults that replaced a null
    written: dict[str, Any] = field(default_factory=dict)  # the values of rope blocks
    # For each key beside blocks keyed by layer type: its value, and those that the types used.
    fallbacks: dict[str, tuple[Any, list[Any]]] = field(default_factory=dict)

    sections: dict[str, Config] = field(default_factory=dict)  # searched for rope keys, by prefix
    blocks: dict[str, None] = field(default_factory=dict)  # the prefixes that gave a rope block
    nested: dict[str, tuple[Config, Config]] = field(default_factory=dict)  # wrapper and its text
    homes: dict[str, str] = field(default_factory=dict)  # by scope: the base's usual path

    @property
    def defaults(self) -> dict[str, Any]:
        """The defaults that were taken, by name."""
        return {read.default: read.value for read in self.reads if read.default}

    @property
    def assumed(self) -> dict[str, Any]:
        """The same, by path."""
        return {read.path: read.value for read in self.reads if read.default}

    @property
    def asked(self) -> set[str]:
        """The bare keys that were asked for, present or not."""
        return {key for read in self.reads for key in read.keys}


def waiver(path: str) -> str:
    """The name by which `ignore=` knows a key."""
    return path.replace(f"{OVERRIDE}'s ", "rope_scaling.")


def unwaived(refusals: Mapping[str, str], ignore: Collection[str]) -> dict[str, str]:
    """To ignore a section is to ignore all that it holds."""
    inside = tuple(name + mark for name in ignore for mark in ".[")
    return {p: text for p, text in refusals.items() if not f"{waiver(p)}.".startswith(inside)}
