"""Finds what installed plugins declare, without importing any of them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from importlib_metadata import IDistribution

Capability = Literal["rope", "mrope", "axial", "format", "unsupported"]

GROUPS: dict[str, Capability] = {
    "ropecore.mrope": "mrope",
    "ropecore.rope": "rope",
    "ropecore.axial": "axial",
    "ropecore.format": "format",
    "ropecore.unsupported": "unsupported",
}
REPLACES = "ropecore.replaces"  # named "<retired distribution>.<anything unique>"
BUNDLE = "ropecore_bundled."


class Claim(NamedTuple):
    """One entry point: a plugin's claim on an architecture or a model type."""

    name: str
    capability: Capability
    target: str  # "module" or "module:attribute"
    distribution: str
    version: str = ""
    location: str = ""
    needs: str = ""  # the least version of ropecore that the distribution asks for

    @property
    def bundled(self) -> bool:
        """Whether this is the copy of a first-party plugin that is installed with the core."""
        return self.target.startswith(BUNDLE)

    @property
    def plugin(self) -> str:
        """The plugin's distribution name, which a bundled copy shares with the separate one."""
        if self.bundled:
            return canonical(re.split("[.:]", self.target)[1])
        return self.distribution

    def describe(self) -> str:
        return f"{self.plugin} ({'bundled with ropecore' if self.bundled else self.target})"


class Scan(NamedTuple):
    claims: dict[str, list[Claim]]
    formats: list[Claim]  # named by the keys that mark a config format, joined by "-"
    successors: dict[str, set[str]]  # the plugins that replace each retired distribution
    problems: list[str]  # about plugins whose metadata cannot be read


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def release(version: str) -> tuple[int, ...]:
    """A version's leading numbers, for comparing: "0.2.0rc1" and "0.2" both give (0, 2)."""
    numbers = re.sub(r"(\.0+)+$", "", re.split(r"[^0-9.]", version)[0].strip("."))
    return tuple(int(number) for number in numbers.split(".") if number)


def scan() -> Scan:
    # Importing this changes the process's finders, so only a scan may pay that price.
    import importlib_metadata

    found = Scan({}, [], {}, [])
    seen: set[str] = set()
    for distribution in importlib_metadata.distributions():
        text = ""
        try:
            text = distribution.read_text("entry_points.txt") or ""
            if "[ropecore." in text:
                _add(found, distribution, _entry_points(text), seen)
        except Exception as error:  # One malformed package must not hide the others.
            if "[ropecore." in text:
                where = getattr(distribution, "_path", distribution)
                found.problems.append(f"The plugin metadata in {where} is malformed: {error}")
    return found


def _entry_points(text: str) -> dict[str, list[tuple[str, str]]]:
    """The (name, target) pairs of each of our groups.

    The library's own parser makes and validates an object for each. With thousands of names, that
    would be a large part of a first query.
    """
    groups: dict[str, list[tuple[str, str]]] = {}
    entries = None
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            is_ours = line.startswith("[ropecore.")
            entries = groups.setdefault(line.strip("[]"), []) if is_ours else None
        elif entries is not None and line and line[0] not in "#;":
            name, _, target = line.partition("=")
            if not (name and target):
                raise ValueError(f"{line[:80]!r} is not of the form name = module:object")
            entries.append((name.rstrip(), target.lstrip()))
    return groups


def _add(
    found: Scan,
    distribution: IDistribution,
    groups: dict[str, list[tuple[str, str]]],
    seen: set[str],
) -> None:
    metadata = distribution.metadata
    owner = canonical(metadata["Name"])
    if owner in seen:  # As with imports, the first copy on the path hides the others.
        return
    seen.add(owner)
    requirements = "\n".join(metadata.get_all("Requires-Dist") or ())
    needs = re.search(r"(?im)^ropecore\b(?![-.])[^;\n]*?[>=~]= *([0-9][0-9.]*)", requirements)
    about = owner, metadata["Version"], str(distribution.locate_file("")), needs[1] if needs else ""
    with_mrope = set(groups.get("ropecore.mrope", ()))
    for group, capability in GROUPS.items():
        for name, target in groups.get(group, ()):
            claim = Claim(name, capability, target, *about)
            if capability == "format":
                found.formats.append(claim)
            elif capability == "mrope" or (name, target) not in with_mrope:
                found.claims.setdefault(name, []).append(claim)
    for name, target in groups.get(REPLACES, ()):
        retired = canonical(name.partition(".")[0])
        found.successors.setdefault(retired, set()).add(Claim(name, "rope", target, owner).plugin)
