"""Which plugin serves which model. Queries read metadata only, and import no plugin."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ropecore import discovery
from ropecore.discovery import Claim
from ropecore.errors import ConfigError, PluginError, show, warn

if TYPE_CHECKING:
    from ropecore.plugin import Plugin

__all__ = ["architectures", "refresh", "register", "supports", "supports_mrope", "unregister"]

_scan_lock = threading.Lock()
_scan: discovery.Scan | None = None
_registered: dict[str, Plugin] = {}


def supports(architecture: str) -> bool:
    """Whether a plugin serves this architecture or model type."""
    _refuse_config(architecture)
    return any(claim.capability != "unsupported" for claim in _winners(architecture))


def supports_mrope(model: object) -> bool:
    """Whether a model's tokens have positions on several axes.

    `model` is an architecture, a model type, or a class or instance that may implement
    `SupportsMRoPE`. The answer is what the plugin or class declares, even if it is broken, so that
    no engine falls back to one axis unnoticed. A name that two plugins claim raises `PluginError`.
    """
    if isinstance(model, str):
        claim = _owner(model)
        return claim is not None and claim.capability == "mrope"
    _refuse_config(model)
    return bool(getattr(model, "supports_mrope", False)) and callable(
        getattr(model, "get_mrope_input_positions", None)
    )


def architectures() -> list[str]:
    """Every architecture and model type that a plugin serves, sorted."""
    return sorted(name for name in {*_scanned().claims, *_registered} if supports(name))


def register(plugin: object, *names: str) -> None:
    """Serve `names` with a module or object that has hooks, in place of any installed plugin.

    This is for tests and notebooks. A plugin with `mrope_input_positions` declares M-RoPE.
    """
    from ropecore.plugin import Plugin

    if not names or not all(isinstance(name, str) for name in names):
        raise PluginError("Call register(plugin, *names) with at least one architecture name.")
    target = getattr(plugin, "__name__", type(plugin).__name__)
    claim = Claim(names[0], "rope", target, "registered")
    if Plugin(claim, plugin).has_positions:
        claim = claim._replace(capability="mrope")
    _registered.update({name: Plugin(claim._replace(name=name), plugin) for name in names})


def unregister(*names: str) -> None:
    """Undo `register` for these names."""
    for name in names:
        _registered.pop(name, None)


def refresh() -> None:
    """Look for plugins again at the next query, after installing or removing one."""
    import importlib

    global _scan
    importlib.invalidate_caches()
    with _scan_lock:
        _scan = None


def _refuse_config(model: object) -> None:
    """A config, or its list of architectures, would be answered with a false "no"."""
    is_config = hasattr(model, "model_type") and hasattr(model, "to_dict")
    if is_config or isinstance(model, Mapping | list | tuple | os.PathLike):
        raise ConfigError(
            f"The registry takes one architecture or model type, not {show(model)}. For a config, "
            "use ropecore.load(config).supports_mrope."
        )


def _scanned() -> discovery.Scan:
    global _scan
    if (found := _scan) is not None:
        return found
    with _scan_lock:
        found = _scan = _scan or discovery.scan()
    for problem in found.problems:
        warn(f"{problem}. Reinstall that plugin.")
    return found


def _winners(name: str) -> list[Claim]:
    if plugin := _registered.get(name):
        return [plugin.claim]
    return discovery.winners(_scanned().claims.get(name, ()))


def _owner(name: str) -> Claim | None:
    claims = _winners(name)
    if len(claims) > 1:
        raise PluginError(
            f"{name} is claimed by {' and '.join(sorted(c.describe() for c in claims))}. Uninstall "
            f"all but one, or choose one, as in "
            f"ROPECORE_PLUGINS={min(c.distribution for c in claims)}."
        )
    return claims[0] if claims else None


def _plugin(name: str) -> Plugin | None:
    """The plugin that owns `name`, imported now if need be."""
    from ropecore.plugin import import_plugin

    if plugin := _registered.get(name):
        return plugin
    claim = _owner(name)
    return claim and import_plugin(claim)
