"""Imports one plugin, and calls its hooks with their results checked."""

from __future__ import annotations

import pkgutil
from functools import cache
from typing import Any, TypeVar

import pluggy

from ropecore import hookspecs
from ropecore.config.view import Config
from ropecore.errors import PluginError, RopeError, show
from ropecore.layout import RopeLayout
from ropecore.plugin_system.discovery import Claim
from ropecore.positions.axial import AxialInputs
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions

T = TypeVar("T")


class Plugin:
    """The hooks of one plugin. Each has its own manager, so no other can answer in its place."""

    def __init__(self, claim: Claim, implementation: object) -> None:
        self.claim = claim
        self.implementation = implementation
        manager = pluggy.PluginManager("ropecore")
        manager.add_hookspecs(hookspecs)
        try:
            manager.register(implementation)
            manager.check_pending()  # Otherwise a misspelled hook passes silently.
        except Exception as error:
            raise self.fault(f"has an invalid hook: {error}") from error
        self._hooks = manager.hook
        self.has_positions = bool(self._hooks.mrope_input_positions.get_hookimpls())
        self.has_axial_positions = bool(self._hooks.axial_input_positions.get_hookimpls())
        if not self._hooks.rope_config.get_hookimpls():
            raise self.fault("has no rope_config hook. Is @ropecore.hookimpl missing?")
        if claim.capability == "mrope" and not self.has_positions:
            raise self.fault("declares M-RoPE, but has no mrope_input_positions hook.")
        if claim.capability == "axial" and not self.has_axial_positions:
            raise self.fault("is in ropecore.axial, but has no axial_input_positions hook.")

    def rope_config(self, config: Config) -> RopeLayout:
        return self._call(self._hooks.rope_config, RopeLayout, config=config)

    def positions(self, config: Config, prompt: Prompt, num_axes: int) -> Positions:
        hook = self._hooks.mrope_input_positions
        positions = self._call(hook, Positions, config=config, prompt=prompt)
        if positions._ids.shape != (num_axes, len(prompt._ids)):
            raise self.fault(
                f"gave positions of shape {list(positions.shape)} for a prompt of {len(prompt)} "
                f"tokens and specs with {num_axes} axes."
            )
        return positions

    def axial_positions(
        self, config: Config, inputs: AxialInputs, layer: str | None, num_axes: int
    ) -> Positions:
        hook = self._hooks.axial_input_positions
        positions = self._call(hook, Positions, config=config, inputs=inputs, layer=layer)
        if positions.shape[0] != num_axes:
            raise self.fault(f"gave {positions.shape[0]} axes for a spec with {num_axes}.")
        return positions

    def fault(self, problem: str) -> PluginError:
        return _fault(self.claim, problem)

    def _call(self, hook: pluggy.HookCaller, returns: type[T], **arguments: Any) -> T:
        try:
            result = hook(**arguments)
        except (RopeError, Warning):  # A warning is raised where the user made warnings errors.
            raise
        except Exception as error:
            raise self.fault(f"failed in {hook.name}: {type(error).__name__}: {error}") from error
        if not isinstance(result, returns):
            raise self.fault(f"returned {show(result)} from {hook.name}, not {returns.__name__}.")
        return result


@cache
def import_plugin(claim: Claim) -> Plugin:
    """No lock is held here, so a plugin may use the registry, or threads, while it is imported."""
    try:
        implementation = pkgutil.resolve_name(claim.target.replace(" ", ""))
    except (Exception, SystemExit) as error:
        raise _fault(
            claim, f"cannot be imported: {type(error).__name__}: {error}. Repair or uninstall it."
        ) from error
    return Plugin(claim, implementation)


def _fault(claim: Claim, problem: str) -> PluginError:
    return PluginError(f"The plugin {claim.describe()}, which serves {claim.name}, {problem}")
