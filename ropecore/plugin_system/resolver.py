"""Resolves a name to the plugin that owns it. Only `plugin_for` imports a plugin."""

from __future__ import annotations

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from ropecore.errors import PluginError, warn
from ropecore.plugin_system import discovery
from ropecore.plugin_system.discovery import Claim

if TYPE_CHECKING:
    from ropecore.plugin_system.hooks import Plugin

registered: dict[str, Plugin] = {}
_scan_lock = threading.Lock()
_scan: discovery.Scan | None = None


def forget_scan() -> None:
    global _scan
    with _scan_lock:
        _scan = None


def scanned() -> discovery.Scan:
    global _scan
    if (found := _scan) is not None:
        return found
    with _scan_lock:
        found = _scan = _scan or discovery.scan()
    for problem in found.problems:
        warn(f"{problem}. Reinstall that plugin.")
    return found


def winners(name: str) -> list[Claim]:
    if plugin := registered.get(name):
        return [plugin.claim]
    return discovery.winners(scanned().claims.get(name, ()))


def owner(name: str) -> Claim | None:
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
    from ropecore.plugin_system.hooks import import_plugin

    if plugin := registered.get(name):
        return plugin
    claim = owner(name)
    return claim and import_plugin(claim)
