"""Finds what installed plugins declare, without importing any of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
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
    problems: list[str]  # about plugins whose metadata cannot be read


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def scan() -> Scan:
    # Importing this changes the process's finders, so only a scan may pay that price.
    import importlib_metadata

    found = Scan({}, [], [])
    seen: set[str] = set()
    for distribution in importlib_metadata.distributions():
        is_plugin = False
        try:
            is_plugin = "[ropecore." in (distribution.read_text("entry_points.txt") or "")
            claims = list(_claims(distribution, seen)) if is_plugin else []
        except Exception as error:  # One malformed package must not hide the others.
            if is_plugin:
                where = getattr(distribution, "_path", distribution)
                found.problems.append(f"The plugin metadata in {where} is malformed: {error}")
            continue
        for claim in claims:
            if claim.capability == "format":
                found.formats.append(claim)
            else:
                found.claims.setdefault(claim.name, []).append(claim)
    return found


def _claims(distribution: IDistribution, seen: set[str]) -> Iterator[Claim]:
    metadata = distribution.metadata
    name = canonical(metadata["Name"])
    if name in seen:  # As with imports, the first copy on the path hides the others.
        return
    seen.add(name)
    version, location = metadata["Version"], str(distribution.locate_file(""))
    entries = [entry for entry in distribution.entry_points if entry.group in GROUPS]
    with_mrope = {(e.name, e.value) for e in entries if GROUPS[e.group] == "mrope"}
    for entry in entries:
        capability = GROUPS[entry.group]
        if capability == "mrope" or (entry.name, entry.value) not in with_mrope:
            yield Claim(entry.name, capability, entry.value, name, version, location)


def winners(claims: Sequence[Claim]) -> list[Claim]:
    """The claims on one name that nothing overrides. More than one is a conflict."""
    for preferred in os.environ.get("ROPECORE_PLUGINS", "").replace(",", " ").split():
        if chosen := [claim for claim in claims if claim.distribution == canonical(preferred)]:
            claims = chosen
            break

    def rank(claim: Claim) -> tuple[bool, bool]:
        return claim.capability != "unsupported", not claim.bundled

    best = max(map(rank, claims), default=None)
    return [claim for claim in claims if rank(claim) == best]
