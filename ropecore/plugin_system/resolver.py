"""Resolves a name to the plugin that owns it. Only `plugin_for` imports a plugin."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ropecore.errors import PluginError
from ropecore.forking import importing
from ropecore.plugin_system import discovery
from ropecore.plugin_system.discovery import Claim, canonical

if TYPE_CHECKING:
    from ropecore.plugin_system.hooks import Plugin

registered: dict[str, Plugin] = {}
_scan_lock = threading.RLock()
_scan: discovery.Scan | None = None


def forget_scan() -> None:
    global _scan
    with importing(), _scan_lock:
        _scan = None


def scanned() -> discovery.Scan:
    global _scan
    if (found := _scan) is not None:
        return found
    with importing(), _scan_lock:
        found = _scan = _scan or discovery.scan()
    return found


def winners(name: str) -> list[Claim]:
    """The claims on one name that nothing overrides. More than one is a conflict."""
    if plugin := registered.get(name):
        return [plugin.claim]
    claims = scanned().claims.get(name, [])
    if len(claims) < 2:
        return list(claims)

    def rank(claim: Claim) -> tuple[bool, bool]:
        return claim.capability != "unsupported", not claim.bundled

    preferred = _preferred(claims)
    best = max(map(rank, preferred))
    return [claim for claim in preferred if rank(claim) == best]


def _preferred(claims: Sequence[Claim]) -> Sequence[Claim]:
    for wanted in os.environ.get("ROPECORE_PLUGINS", "").replace(",", " ").split():
        name = canonical(wanted)
        separate = [claim for claim in claims if claim.distribution == name]
        if chosen := separate or [claim for claim in claims if claim.plugin == name]:
            return chosen
    return claims


def owner(name: str) -> Claim | None:
    for problem, names in scanned().problems.items():
        if name in names and name not in registered:  # Another plugin must not answer for it.
            raise PluginError(f"{problem} It claims {name}.")
    claims = winners(name)
    if len(claims) > 1:
        raise PluginError(
            f"{name} is claimed by {' and '.join(sorted(c.describe() for c in claims))}. Uninstall "
            f"all but one, or choose one, as in "
            f"ROPECORE_PLUGINS={min(c.distribution for c in claims)}."
        )
    return claims[0] if claims else None


def name_of_format(keys: Collection[str]) -> str | None:
    """The name that serves a config which names no model, but has these top-level keys.

    The format that is marked by the most keys wins. Its target also stands under an ordinary name.
    """
    scan = scanned()
    fitting = [f for f in scan.formats if all(key in keys for key in f.name.split("-"))]
    best = max(fitting, key=lambda claim: claim.name.count("-"), default=None)
    named = (c.name for cs in scan.claims.values() for c in cs if best and c.target == best.target)
    return min(named, default=None)


def plugin_for(name: str) -> Plugin | None:
    """The plugin that owns `name`, imported now if need be."""
    if plugin := registered.get(name):
        return plugin
    claim = owner(name)
    with importing():
        from ropecore.plugin_system.hooks import import_plugin

        return claim and import_plugin(claim)
