"""Imports one plugin, and calls its hooks with their results checked."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import re
import traceback
from functools import cache
from types import ModuleType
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
            raise _fault(claim, f"has an invalid hook: {error}", error) from error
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
        except (RopeError, Warning) as error:  # The user may have made warnings errors.
            # pluggy's frame holds the error, in a cycle that would keep every caller's tensors.
            traceback.clear_frames(error.__traceback__)
            raise
        except Exception as error:
            problem = f"failed in {hook.name}: {type(error).__name__}: {error}"
            raise _fault(self.claim, problem, error) from error
        if not isinstance(result, returns):
            raise self.fault(f"returned {show(result)} from {hook.name}, not {returns.__name__}.")
        return result


@cache
def import_plugin(claim: Claim) -> Plugin:
    """No lock is held here, so a plugin may use the registry, or threads, while it is imported."""
    try:
        implementation = pkgutil.resolve_name(claim.target.replace(" ", ""))
    except (Exception, SystemExit) as error:
        problem = f"cannot be imported: {type(error).__name__}: {error}."
        raise _fault(claim, problem, error, "Repair or uninstall it.") from error
    return Plugin(claim, implementation)


def _fault(
    claim: Claim, problem: str, cause: BaseException | None = None, remedy: str = ""
) -> PluginError:
    version = importlib.import_module("ropecore").__version__
    if needs := _unmet(claim, version):
        remedy = f"It needs ropecore {needs}, and this is {version}."
    elif _is_missing_from_core(cause) and not claim.bundled:
        remedy = f"It may need a later ropecore than this one, {version}: try upgrading that."
    if remedy:
        problem = f"{problem.removesuffix('.')}. {remedy}"
    return PluginError(f"The plugin {claim.describe()}, which serves {claim.name}, {problem}")


def _unmet(claim: Claim, version: str) -> str | None:
    """The versions of ropecore that the plugin asks for, unless this is among them."""
    from packaging.requirements import InvalidRequirement, Requirement

    with contextlib.suppress(InvalidRequirement):
        for asked in map(Requirement, claim.requires):
            if asked.name.lower() == "ropecore" and not asked.specifier.contains(version, True):
                return str(asked.specifier)
    return None


def _is_missing_from_core(error: BaseException | None) -> bool:
    """Whether a plugin used a name, a hook or an argument that this release does not have."""
    if isinstance(error, ImportError):
        return (error.name or "").partition(".")[0] == "ropecore"
    if isinstance(error, AttributeError):
        home = error.obj.__name__ if isinstance(error.obj, ModuleType) else None
        return (home or getattr(error.obj, "__module__", "")).partition(".")[0] == "ropecore"
    if isinstance(error, TypeError):
        call = re.match(r"(\w+)[\w.]*\(\) got an unexpected keyword", str(error))
        return bool(call and call[1] in importlib.import_module("ropecore").__all__)
    return isinstance(error, pluggy.PluginValidationError)
