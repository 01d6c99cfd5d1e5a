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
BUNDLE = "ropecore_bundled."


class Claim(NamedTuple):
    """One entry point: a plugin's claim on an architecture or a model type."""

    name: str
    capability: Capability
    target: str  # "module" or "module:attribute"
    distribution: str
    version: str = ""
    location: str = ""
    requires: tuple[str, ...] = ()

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
    # About plugins whose metadata cannot be read, each with the names that it may claim.
    problems: dict[str, set[str]]


def canonical(distribution: str) -> str:
    # packaging.utils has this too, but importing it takes as long as the whole scan.
    return re.sub(r"[-_.]+", "-", distribution).lower()


def scan() -> Scan:
    # Importing this changes the process's finders, so only a scan may pay that price.
    import importlib_metadata

    found = Scan({}, [], {})
    seen: set[str] = set()
    for distribution in importlib_metadata.distributions():
        text = ""
        try:
            text = distribution.read_text("entry_points.txt") or ""
            if "[ropecore." in text:
                _add(found, distribution, seen)
        except Exception as error:  # One malformed package must not hide the others.
            if "[ropecore." in text:
                where = getattr(distribution, "_path", distribution)
                problem = f"The plugin metadata in {where} is malformed ({error}). Reinstall it."
                found.problems[problem] = set(re.findall(r"(?m)^\s*([\w.-]+)", text))
    return found


def _add(found: Scan, distribution: IDistribution, seen: set[str]) -> None:
    owner = canonical(distribution.name)
    if owner in seen:  # As with imports, the first copy on the path hides the others.
        return
    seen.add(owner)
    location, requires = str(distribution.locate_file("")), tuple(distribution.requires or ())
    about = owner, distribution.version, location, requires
    entries = [entry for entry in distribution.entry_points if entry.group in GROUPS]
    claims = [Claim(entry.name, GROUPS[entry.group], entry.value, *about) for entry in entries]
    with_mrope = {(claim.name, claim.target) for claim in claims if claim.capability == "mrope"}
    for claim in claims:
        if claim.capability == "format":
            found.formats.append(claim)
        elif claim.capability == "mrope" or (claim.name, claim.target) not in with_mrope:
            found.claims.setdefault(claim.name, []).append(claim)
