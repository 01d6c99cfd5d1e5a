"""`patch`, and the calls that rescale, describe and undo it. A patch is proven, then made."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from diffusers import ModelMixin
from torch import nn

from ropecore import ConfigError, Model, PromptError, Rotary, UnknownArchitectureError, load
from ropecore_hosts.diffusers import attention, inputs, pristine, trial
from ropecore_hosts.diffusers.source import Places, PositionSource, Reader, reloaded
from ropecore_hosts.patching import edits, guard
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.modules import unwrapped
from ropecore_hosts.patching.releases import Releases

RELEASES = Releases("diffusers", "0.43", "0.44")

M = TypeVar("M", bound=nn.Module)
Scaling = Mapping[str, Any] | None


def patch(
    model: M,
    rope_scaling: Scaling = None,
    *,
    trial_inputs: Mapping[str, Any] | None = None,
    ignore: Collection[str] = (),
) -> M:
    """Make `model` normalise and rotate q and k in one kernel, with no tables of cos and sin.

    The model is changed in place, and returned. Its weights and its `state_dict` stay as they are.
    `rope_scaling` names the axes that it scales. It and `ignore` are as in `ropecore.load`.

    A small input is run through the model, and in each attention our q and k are compared with its
    own. If they differ, a `ConfigError` says where, and the model is left as it was.
    `trial_inputs` are the keyword arguments of one small call, for a model that needs unusual ones.
    """
    root = _transformer(model)
    RELEASES.require()
    with exclusive():
        if _sources(root) or any(_gates(root)):
            raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
        with guard.refusing(root, "the trial", RELEASES):
            sources, gates = guard.undisturbed(root, lambda: _try(root, trial_inputs, ignore))
            writes = _scaling([*sources.values()], gates, rope_scaling) if rope_scaling else []
        for stock in sources:
            pristine.clear_caches(type(stock))
        writes += edits.swapped(root, sources)
        for parent in root.modules():
            if held := {n: sources[x] for n, x in parent._modules.items() if x in sources}:
                writes += edits.hooked(parent, Places(held))
        for module, gate in gates.items():
            writes += edits.hooked(module, gate)
            writes += [attention.fusing(module.processor)] if gate.site else []
        edits.commit(writes)
    return model


def rescale(model: M, rope_scaling: Scaling) -> M:
    """Replace a patched model's `rope_scaling`, as between denoising steps. None removes it."""
    root = _transformer(model)
    with exclusive():
        if not (sources := _sources(root)):
            raise ConfigError(f"This {type(root).__name__} has no patched rope module to rescale.")
        gates = {module: gate for _, module, gate in _gates(root)}
        edits.commit(_scaling(sources, gates, rope_scaling))
    return model


def unpatch(model: M) -> M:
    """Take back all that `patch` did, `rope_scaling` included, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = _transformer(model)
    with exclusive():
        sources, gated = _sources(root), [module for _, module, _ in _gates(root)]
        if not (sources or gated):
            raise ConfigError(f"This {type(root).__name__} is not patched.")
        writes = list(edits.swapped(root, {source: source.stock for source in sources}))
        writes += [write for source in sources for write in source.handing_back()]
        writes += [attention.unfusing(module.processor) for module in gated]
        for module in root.modules():
            for key, hook in module._forward_pre_hooks.items():
                if isinstance(hook, attention.Gate | Places):
                    writes += edits.hooked(module, key=key)
        edits.commit(writes)
    return model


def describe(model: nn.Module) -> dict[str, str]:
    """What a patch does to each rope module and each norm of q or k, by the module's name.

    A value is "patched" or "fused", or begins with "not patched" or "not fused" and says why. It
    holds for the model as it is now: a hook that is added later unfuses its norm.
    """
    states = {}
    for path, module in model.named_modules():
        if isinstance(places := module._forward_pre_hooks.get(edits.HOOK_KEY), Places):
            places.look(module)
            for name, source in places.sources.items():
                states[f"{path}.{name}".lstrip(".")] = f"not patched: {source.obstacle()}"
        if isinstance(module, PositionSource):
            states[path] = f"not patched: {why}" if (why := module.obstacle()) else "patched"
    tables = None if "patched" in states.values() else "the model makes its own cos and sin"
    for path, module, gate in _gates(model):
        for name, why in gate.obstacles(module).items():
            states[f"{path}.{name}"] = f"not fused: {tables or why}" if tables or why else "fused"
    return states


def _try(
    root: Any, trial_inputs: Mapping[str, Any] | None, ignore: Collection[str]
) -> tuple[dict[nn.Module, PositionSource], dict[nn.Module, attention.Gate]]:
    if getattr(root, "is_cache_enabled", False):
        raise ConfigError("its cache would skip layers in the trial. Patch before enable_cache.")
    kind, config, model = _load(root, ignore)
    if (count := len(set(model.specs.values()))) != 1:
        raise ConfigError(f"it has {count} rotations, and a patch serves one.")
    name = "stream" if "stream" in model.specs else next(iter(model.specs))
    rotary, axes = Rotary(model.specs[name]), model.num_axes
    try:
        step = model.attention(name) or "its plugin says that it has no softmax attention"
    except ConfigError as error:
        step = str(error)
    reader = Reader(config, axes, inputs.patch_size(root.config), (), _needs_text(model))
    candidates = inputs.guesses(root, axes) if trial_inputs is None else [trial_inputs]
    run = trial.observe(root, candidates)
    sources = trial.sources(root, kind, run, reader, rotary)
    return sources, trial.gates(root, run, sources, rotary, step)


def _scaling(
    sources: Sequence[PositionSource], gates: Mapping[Any, attention.Gate], rope_scaling: Scaling
) -> list[edits.Write]:
    """The trial proved where each position goes, and that holds for any frequencies."""
    model = reloaded(sources[0]._reader.config, rope_scaling)
    rotary = Rotary(next(iter(model.specs.values())))
    if rotary.spec.scale != 1 and not all(g.turns_every_token(m) for m, g in gates.items()):
        raise ConfigError(
            "YaRN's attention factor would miss this model's text, which does not rotate. Add "
            '"attention_factor": 1 to rope_scaling.'
        )
    writes: list[edits.Write] = [(vars(gate), "rotary", rotary) for gate in gates.values()]
    return writes + [(vars(source), "_is_scaled", bool(rope_scaling)) for source in sources]


def _load(root: Any, ignore: Collection[str]) -> tuple[type, str, Model]:
    """The nearest class that has a plugin, the config as JSON under its name, and the model."""
    saved = {k: v for k, v in json.loads(root.to_json_string()).items() if not k.startswith("_")}
    errors = []
    for kind in type(root).__mro__:
        if issubclass(kind, ModelMixin):
            config = {**saved, "_class_name": kind.__name__}
            try:
                return kind, json.dumps(config), load(config, ignore=ignore)
            except UnknownArchitectureError as error:
                errors.append(error)
    raise ConfigError(str(errors[0]))


def _needs_text(model: Model) -> bool:
    try:
        model.axial_positions([[1, 1, 1]])
    except PromptError:
        return True
    return False


def _sources(root: nn.Module) -> list[PositionSource]:
    """The stand-ins, with those that another module has since replaced."""
    found = [module for module in root.modules() if isinstance(module, PositionSource)]
    hooks = (hook for module in root.modules() for hook in module._forward_pre_hooks.values())
    found += [x for hook in hooks if isinstance(hook, Places) for x in hook.sources.values()]
    return list(dict.fromkeys(found))


def _gates(root: nn.Module) -> Iterator[tuple[str, Any, attention.Gate]]:
    """Each patched attention's path, the attention, and its gate."""
    for path, module in root.named_modules():
        for hook in module._forward_pre_hooks.values():
            if isinstance(hook, attention.Gate):
                yield path, module, hook


def _transformer(model: object) -> Any:
    return unwrapped(model, ModelMixin, "loaded diffusers model, such as pipe.transformer")
