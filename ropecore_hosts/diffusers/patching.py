"""`patch` and `unpatch`. A patch is planned and proven in full before the model is changed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from diffusers import ModelMixin
from torch import nn

from ropecore import ConfigError, Model, PromptError, UnknownArchitectureError
from ropecore_hosts.diffusers import attention, inputs, trial
from ropecore_hosts.diffusers.source import PositionSource, Reader, loaded
from ropecore_hosts.patching import edits, guard
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.modules import unwrapped
from ropecore_hosts.patching.releases import Releases

RELEASES = Releases("diffusers", "0.43", "0.43")

M = TypeVar("M", bound=nn.Module)


def patch(model: M, *, trial_inputs: Mapping[str, Any] | None = None) -> M:
    """Make `model` normalise and rotate q and k in one kernel, with no tables of cos and sin.

    The model is changed in place, and returned. Its weights and its `state_dict` stay as they are.

    A small input is run through the model, and in each attention our q and k are compared with its
    own. If they differ, a `ConfigError` says where, and the model is left as it was.
    `trial_inputs` are the keyword arguments of one small call, for a model that needs unusual ones.
    """
    root = _transformer(model)
    RELEASES.require()
    with exclusive():
        if any(isinstance(module, PositionSource) for module in root.modules()):
            raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
        with guard.refusing(root, "the trial", RELEASES):
            sources, gates = guard.undisturbed(root, lambda: _plan(root, trial_inputs))
        writes = list(edits.swapped(root, sources))
        for module, gate in gates.items():
            writes += edits.hooked(module, gate)
            writes += [attention.fusing(module.processor)] if gate.site else []
        edits.commit(writes)
    return model


def unpatch(model: M) -> M:
    """Take back all that `patch` did, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = _transformer(model)
    with exclusive():
        sources = [module for module in root.modules() if isinstance(module, PositionSource)]
        gates = list(_gates(root))
        if not (sources or gates):
            raise ConfigError(f"This {type(root).__name__} is not patched.")
        writes = list(edits.swapped(root, {source: source.stock for source in sources}))
        for _, module, key, _ in gates:
            writes += [*edits.hooked(module, key=key), attention.unfusing(module.processor)]
        edits.commit(writes)
    return model


def describe(model: nn.Module) -> dict[str, str]:
    """What a patch does to each rope module and each norm of q or k, by the module's name.

    A value is "patched" or "fused", or begins with "not patched" or "not fused" and says why. It
    holds for the model as it is now: a hook that is added later unfuses its norm.
    """
    _transformer(model)
    states = {n: "patched" for n, x in model.named_modules() if isinstance(x, PositionSource)}
    for path, module, _, gate in _gates(model):
        for name, why in gate.obstacles(module).items():
            states[f"{path}.{name}"] = f"not fused: {why}" if why else "fused"
    return states


def _gates(root: nn.Module) -> Iterator[tuple[str, Any, object, attention.Gate]]:
    """Each patched attention's path, the attention, and its hook's key and gate."""
    for path, module in root.named_modules():
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, attention.Gate):
                yield path, module, key, hook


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
    return unwrapped(model, ModelMixin, "loaded diffusers model, such as pipe.transformer")
