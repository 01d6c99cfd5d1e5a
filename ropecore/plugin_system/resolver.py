"""Resolves a name to the plugin that owns it. Only `plugin_for` imports a plugin."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ropecore.errors import PluginError, warn
from ropecore.plugin_system import discovery
from ropecore.plugin_system.discovery import Claim, canonical

if TYPE_CHECKING:
    from ropecore.plugin_system.hooks import Plugin

registered: dict[str, Plugin] = {}
_scan_lock = threading.RLock()
_scan: discovery.Scan | None = None

# A fork waits for a scan. The child would otherwise inherit this lock, and the import locks of the
# modules that the scan was importing, with no thread left to release them.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_scan_lock.acquire,
        after_in_parent=_scan_lock.release,
        after_in_child=_scan_lock.release,
    )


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
        if chosen := [claim for claim in claims if claim.distribution == canonical(wanted)]:
            return chosen
        meant = plugins_meant(wanted)
        if chosen := [claim for claim in claims if claim.plugin in meant]:
            return chosen
    return claims


def plugins_meant(name: str) -> set[str]:
    """The plugins that a distribution's name stands for, as values of `Claim.plugin`.

    A retired name means its successors, unless an old copy of it is still installed.
    """
    scan, name = scanned(), canonical(name)
    if name not in scan.successors:
        return {name}
    installed = any(claim.plugin == name for claims in scan.claims.values() for claim in claims)
    return {name} if installed else scan.successors[name]


def is_old_copy(claim: Claim, bundled: Claim) -> bool:
    """Whether `claim` comes from an earlier release of the plugin that `bundled` comes from."""
    if claim.bundled or not bundled.bundled:
        return False
    if claim.plugin == bundled.plugin:
        return discovery.release(claim.version) < discovery.release(bundled.version)
    return claim.plugin in scanned().successors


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
