"""Which plugin serves which model. Queries read metadata only, and import no plugin."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping

from ropecore.errors import ConfigError, PluginError, UnknownArchitectureError, did_you_mean, show
from ropecore.forking import importing
from ropecore.plugin_system import resolver
from ropecore.plugin_system.discovery import Claim

__all__ = ["architectures", "refresh", "register", "supports", "supports_mrope", "unregister"]


def supports(architecture: str) -> bool:
    """Whether a plugin serves this architecture or model type."""
    if not isinstance(architecture, str):
        _refuse_config(architecture)
        return False
    return any(claim.capability != "unsupported" for claim in resolver.winners(architecture))


def supports_mrope(model: object, *, strict: bool = True) -> bool:
    """Whether a model's tokens have positions on several axes.

    `model` is an architecture, a model type, or a class or instance that may implement
    `SupportsMRoPE`. The answer is what the plugin or class declares, even if it is broken, so that
    no engine falls back to one axis unnoticed. A name that two plugins claim raises `PluginError`.
    A name that no plugin knows raises `UnknownArchitectureError`, unless `strict` is False.
    """
    if isinstance(model, str):
        claim = resolver.owner(model)
        if claim is None and strict:
            raise UnknownArchitectureError(
                f"No installed plugin knows {show(model)}, so its number of position axes is "
                f"unknown.{did_you_mean(model, architectures(), 3)} To get False, pass "
                "strict=False."
            )
        return claim is not None and claim.capability == "mrope"
    _refuse_config(model)
    return bool(getattr(model, "supports_mrope", False)) and callable(
        getattr(model, "get_mrope_input_positions", None)
    )


def architectures() -> list[str]:
    """Every architecture and model type that a plugin serves, sorted, without models' parts."""
    names = {*resolver.scanned().claims, *resolver.registered}

    def is_part(name: str) -> bool:
        model, _, part = name.rpartition(".")
        is_axial = bool(model) and resolver.winners(name)[0].capability == "axial"
        return is_axial or (model in names and part.isidentifier())  # A part may have one axis.

    return sorted(name for name in names if supports(name) and not is_part(name))


def register(plugin: object, *names: str) -> None:
    """Serve `names` with a module or object that has hooks, in place of any installed plugin.

    This is for tests and notebooks. A plugin with `mrope_input_positions` declares M-RoPE.
    """
    with importing():
        from ropecore.plugin_system.hooks import Plugin

    if not names or not all(isinstance(name, str) for name in names):
        raise PluginError("Call register(plugin, *names) with at least one architecture name.")
    target = getattr(plugin, "__name__", type(plugin).__name__)
    claim = Claim(names[0], "rope", target, "registered")
    hooks = Plugin(claim, plugin)
    if hooks.has_positions:
        claim = claim._replace(capability="mrope")
    elif hooks.has_axial_positions:
        claim = claim._replace(capability="axial")
    resolver.registered.update({name: Plugin(claim._replace(name=name), plugin) for name in names})


def unregister(*names: str) -> None:
    """Undo `register` for these names."""
    for name in names:
        resolver.registered.pop(name, None)


def refresh() -> None:
    """Look for plugins again at the next query, after installing or removing one."""
    importlib.invalidate_caches()
    resolver.forget_scan()


def _refuse_config(model: object) -> None:
    """A config, or its list of architectures, would be answered with a false "no"."""
    is_config = hasattr(model, "model_type") and hasattr(model, "to_dict")
    if is_config or isinstance(model, Mapping | list | tuple | os.PathLike):
        raise ConfigError(
            f"The registry takes one architecture or model type, not {show(model)}. For a config, "
            "use ropecore.load(config).supports_mrope."
        )
