"""`patch` and `unpatch`. A patch is planned and proven in full before the model is changed."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from diffusers import ModelMixin
from torch import nn

from ropecore.errors import ConfigError, PromptError, UnknownArchitectureError
from ropecore.model import Model
from ropecore_hosts.diffusers import attention, inputs, trial
from ropecore_hosts.diffusers.source import PositionSource, Reader, loaded
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.modules import outermost, swap_modules

M = TypeVar("M", bound=nn.Module)


def patch(model: M, *, trial_inputs: Mapping[str, Any] | None = None) -> M:
    """Make `model` normalise and rotate q and k in one kernel, with no tables of cos and sin.

    The model is changed in place, and returned. Its weights and its `state_dict` stay as they are.

    A small input is run through the model, and in each attention our q and k are compared with its
    own. If they differ, a `ConfigError` says where, and the model is left as it was.
    `trial_inputs` are the keyword arguments of one small call, for a model that needs unusual ones.
    """
    root = _transformer(model)
    refusal = f"{type(root).__name__} cannot be patched, and is unchanged:"
    with exclusive():
        if any(isinstance(module, PositionSource) for module in root.modules()):
            raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
        try:
            with trial.undisturbed(root):
                sources, gates = _plan(root, trial_inputs)
        except ConfigError as error:
            raise ConfigError(f"{refusal} {error}") from error.__cause__
        except Exception as error:  # The model's own code may raise anything.
            cause = f"{type(error).__name__}: {error}"
            raise ConfigError(f"{refusal} the trial raised {cause}") from error

        swap_modules(root, sources)
        for module, gate in gates.items():
            module.register_forward_pre_hook(gate, with_kwargs=True)
            if gate.site:
                attention.fuse(module.processor)
    return model


def unpatch(model: M) -> M:
    """Take back all that `patch` did, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = _transformer(model)
    with exclusive():
        sources = [module for module in root.modules() if isinstance(module, PositionSource)]
        gates = [
            (module, key)
            for module in root.modules()
            for key, hook in module._forward_pre_hooks.items()
            if isinstance(hook, attention.Gate)
        ]
        if not (sources or gates):
            raise ConfigError(f"This {type(root).__name__} is not patched.")
        swap_modules(root, {source: source.stock for source in sources})
        for module, key in gates:
            del module._forward_pre_hooks[key], module._forward_pre_hooks_with_kwargs[key]
            attention.unfuse(module.processor)
    return model


def _plan(
    root: Any, trial_inputs: Mapping[str, Any] | None
) -> tuple[dict[nn.Module, PositionSource], dict[nn.Module, attention.Gate]]:
    if getattr(root, "is_cache_enabled", False):
        raise ConfigError("its cache would skip layers in the trial. Patch before enable_cache.")
    config, model = _load(root)
    rotary = model.rotary() if len(model.specs) == 1 else None
    if rotary is None:
        raise ConfigError(f"it has {len(model.specs)} rotations, and a patch serves one.")
    axes = rotary.spec.num_axes
    reader = Reader(config, axes, inputs.patch_size(root.config), (), _needs_text(model))
    run = trial.observe(
        root, inputs.guesses(root, axes) if trial_inputs is None else [trial_inputs]
    )
    sources = trial.sources(run, reader, rotary)
    return sources, trial.gates(root, run, sources, rotary)


def _load(root: Any) -> tuple[str, Model]:
    """The config as JSON, under the name of the nearest class that has a plugin."""
    saved = {k: v for k, v in json.loads(root.to_json_string()).items() if not k.startswith("_")}
    errors = []
    for kind in type(root).__mro__:
        if issubclass(kind, ModelMixin):
            config = json.dumps({**saved, "_class_name": kind.__name__})
            try:
                return config, loaded(config)
            except UnknownArchitectureError as error:
                errors.append(error)
    raise ConfigError(str(errors[0]))


def _needs_text(model: Model) -> bool:
    try:
        model.axial_positions([[1, 1, 1]])
    except PromptError:
        return True
    return False


def _transformer(model: object) -> Any:
    """The diffusers model itself, out of any wrappers for adapters, compiling or DDP."""
    found = (
        list(dict.fromkeys(outermost(model, ModelMixin))) if isinstance(model, nn.Module) else []
    )
    if len(found) != 1:
        raise ConfigError(
            f"Pass one loaded diffusers model, such as pipe.transformer, not this "
            f"{type(model).__name__}."
        )
    return found[0]
