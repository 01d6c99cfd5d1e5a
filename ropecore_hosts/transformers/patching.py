"""`patch`, in its steps: load, try, plan and apply. Also `restore`, `unpatch` and `describe`.

Nothing changes the model before the last step.
"""

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from torch import nn
from transformers import PreTrainedModel

from ropecore import (
    ConfigError,
    Model,
    RopeError,
    Rotary,
    UnknownArchitectureError,
    differences,
    load,
)
from ropecore_hosts.patching import edits, guard
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.modules import unwrapped
from ropecore_hosts.transformers import (
    RELEASES,
    configs,
    diversions,
    files,
    matching,
    norms,
    positions,
    saving,
    scaling,
    towers,
    training,
    trial,
    turns,
    undo,
)
from ropecore_hosts.transformers.fusing import FUSION
from ropecore_hosts.transformers.layer import PatchedRotary, Route

M = TypeVar("M", bound=nn.Module)
Routes = dict[nn.Module, list[Route]]  # by the stock rotary module

_LEFT_ALONE = "_ropecore_left_alone"  # On a tower's rotary module: why it is not patched.
_WANTED = "loaded transformers model"


class _Loaded(NamedTuple):
    settings: dict[str, Any]  # the arguments of `patch`, as plain data
    load: files.Loader
    plain: Model  # what the model runs now
    scaled: Model  # what it will run


class _Tried(NamedTuple):
    decoder: Any
    seen: trial.Seen
    routes: Routes


@dataclass
class _Plan:
    layers: dict[nn.Module, PatchedRotary] = field(default_factory=dict)  # by the stock module
    changes: list[undo.Change] = field(default_factory=list)
    hooks: list[edits.Write] = field(default_factory=list)


def patch(
    model: M,
    rope_scaling: Mapping[str, Any] | None = None,
    *,
    fixed_length: int | None = None,
    fuse_norms: bool = True,
    ignore: Collection[str] = (),
) -> M:
    """Make `model` take its frequencies, its rotation and its M-RoPE positions from ropecore.

    `rope_scaling` is merged over the config's own block, and is saved with the model.
    `fixed_length` fixes length-dependent scalings at their values for that many tokens, as a KV
    cache needs. With `fuse_norms`, the rotation's kernel also applies the norms of q and k.
    `ignore` waives config keys, as in `ropecore.load`. The model is changed in place, and returned.

    A few tokens are run through the model, and each rotation that it makes is compared with ours.
    If they differ, a `ConfigError` says how, and the model is left as it was.
    """
    root = unwrapped(model, PreTrainedModel, _WANTED)
    with exclusive():
        _refuse_unfit(model, root)
        loaded = _load(root, rope_scaling, fixed_length, fuse_norms, ignore)
        with guard.refusing(root, "a trial run", RELEASES):
            tried = _try(root, loaded)
        with guard.refusing(root, "applying the patch to a copy", RELEASES):
            plan = _plan(root, loaded, tried)
        _apply(root, plan)
    return model


def _refuse_unfit(model: nn.Module, root: nn.Module) -> None:
    if _layers(root):
        raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp and any(isinstance(part, fsdp.FullyShardedDataParallel) for part in model.modules()):
        raise ConfigError(
            "A model in FullyShardedDataParallel cannot be patched, and is unchanged. Patch it "
            "before you wrap it, or shard it with fully_shard."
        )


def _load(root: Any, rope_scaling: Any, fixed_length: Any, fuse_norms: Any, ignore: Any) -> _Loaded:
    """Read the config through its plugin, and check it against the file that it came from."""
    if not isinstance(fuse_norms, bool):
        raise ConfigError(f"fuse_norms is {fuse_norms!r:.80}; it must be True or False.")
    read = partial(load, ignore=ignore)
    plain, scaled = read(root.config), read(root.config, rope_scaling=rope_scaling)
    if fixed_length is not None:
        read(root.config, fixed_length=fixed_length)  # It refuses a bad one.
    with guard.refusing(root, "reading its config file", RELEASES):
        files.refuse_misread(root.config, rope_scaling, read)
    settings = {
        "rope_scaling": json.loads(json.dumps(rope_scaling or None, default=_plain)),
        "fixed_length": fixed_length and int(fixed_length),
        "fuse_norms": fuse_norms,
        "ignore": [ignore] if isinstance(ignore, str) else sorted(ignore or ()),
    }
    return _Loaded(settings, read, plain, scaled)


def _try(root: Any, loaded: _Loaded) -> _Tried:
    """Run the language model, and find the spec that matches each rotation that it makes."""
    decoder = _decoder(root)
    seen = trial.observe(decoder)
    references = {stock: recorder.reference for stock, recorder in seen.recorders.items()}
    return _Tried(decoder, seen, _routes(root, seen, references, loaded.plain))


def _plan(root: Any, loaded: _Loaded, tried: _Tried) -> _Plan:
    """Work out each change: the scaling, the rotary modules, positions, norms and towers."""
    (settings, read, plain, scaled), (decoder, seen, routes) = loaded, tried
    plan = _Plan(changes=[(root, saving.SETTINGS, settings)])
    rotaries = {stock: stock for stock in seen.recorders}
    if settings["rope_scaling"]:
        copies = configs.scaled_copies(root, decoder, settings["rope_scaling"], read)
        rotaries, changes = scaling.rescaled(root, decoder, rotaries, copies, plain, scaled)
        routes = _routes(root, seen, {s: trial.Reference(r) for s, r in rotaries.items()}, scaled)
        plan.changes += changes
        with contextlib.suppress(ImportError):  # It may save an adapter that has never run.
            importlib.import_module("peft")

    length = settings["fixed_length"]
    follows = any(route.rotary.spec.depends_on_length for each in routes.values() for route in each)
    for stock, recorder in seen.recorders.items():
        own = routes[stock]
        if length:
            own = [r._replace(rotary=Rotary(r.rotary.spec.at_length(length))) for r in own]
        about = trial.description(rotaries[stock])
        plan.layers[stock] = PatchedRotary(stock, own, recorder.parts, about)

    after = None
    for host, index in positions.rope_indexes(root, decoder, scaled).items():
        hooks = turns.Turns(root, host, scaled)
        plan.changes += [(host, positions.METHOD, index), (host, turns.TURNS, hooks)]
        plan.hooks += edits.hooked(host, hooks.before_host)
        after = hooks.after_decoder
    before = turns.check_cached_length if follows and not length else None
    watch = training.Guard(root, bool(differences(plain, scaled)), bool(follows and length))
    plan.hooks += edits.hooked(decoder, before, after)
    plan.hooks += edits.hooked(decoder, after=watch, key=training.HOOK_KEY)

    if settings["fuse_norms"]:
        _plan_norms(plan, seen, scaled, routes)
    for tower, stock in towers.towers(root, decoder):
        _plan_tower(plan, root, tower, stock, loaded)
    return plan


def _plan_norms(plan: _Plan, seen: trial.Seen, model: Model, routes: Routes) -> None:
    by_recorder = {seen.recorders[stock]: each for stock, each in routes.items()}
    for attention, visit in seen.visits.items():
        if fusion := norms.fusion(attention, visit, model, by_recorder):
            plan.changes.append((attention, FUSION, fusion))


def _plan_tower(plan: _Plan, root: Any, tower: Any, stock: nn.Module, loaded: _Loaded) -> None:
    """A tower that cannot be patched keeps its own rotation, which is no reason to refuse."""
    try:
        model = loaded.load(root.config, part="vision")
        seen, routes = towers.check(root, tower, stock, model)
    except UnknownArchitectureError:
        plan.changes.append((stock, _LEFT_ALONE, "no installed plugin serves it"))
    except Exception as error:
        why = error if isinstance(error, RopeError) else f"a trial run raised {error!r}"
        plan.changes.append((stock, _LEFT_ALONE, str(why)))
    else:
        parts, about = seen.recorders[stock].parts, trial.description(stock)
        plan.layers[stock] = towers.PatchedGridRotary(stock, routes, parts, about)
        if loaded.settings["fuse_norms"]:
            _plan_norms(plan, seen, model, {stock: routes})


def _apply(root: nn.Module, plan: _Plan) -> None:
    """Make all of the changes, or none. The wrappers come first, and alone they change nothing."""
    holders: list[Any] = [x for _, name, x in plan.changes if name in (FUSION, turns.TURNS)]
    for holder in (*plan.layers.values(), *holders):
        holder.hold()
    writes = [*edits.swapped(root, plan.layers), *undo.assigned(root, plan.changes), *plan.hooks]
    edits.commit(writes)


def restore(model: M, source: str | os.PathLike[str], **hub_options: Any) -> M:
    """Patch `model` as the one that was saved in `source` had been patched, and return it.

    `source` is the folder or the Hub id of an adapter, a checkpoint or a whole model. `hub_options`
    are those of `from_pretrained`, such as `revision` and `subfolder`. If the model would not
    rotate as the saved one did, a `ConfigError` says why.
    """
    root = unwrapped(model, PreTrainedModel, _WANTED)
    settings = saving.read(root.config, source, **hub_options)
    is_so = saving.SETTINGS in vars(root) and settings == saving.settings_of(root)
    return model if is_so else patch(model, **settings)


def unpatch(model: M) -> M:
    """Take back all that `patch` did, `rope_scaling` included, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = unwrapped(model, PreTrainedModel, _WANTED)
    with exclusive():
        layers = _layers(root)
        records = {module: record for module in root.modules() if (record := undo.record(module))}
        if not layers:
            raise ConfigError(f"This {type(root).__name__} is not patched.")
        if not any(record.is_root for record in records.values()):
            raise ConfigError(
                f"This {type(root).__name__} was patched as part of a larger model. Unpatch that."
            )
        copies = {
            id(config): (config, record.replaced[name])
            for module, record in records.items()
            for name, config in configs.held_by(module).items()
            if name in record.replaced
        }
        writes, is_as_before = configs.unscaling(list(copies.values()))
        for module, record in records.items():
            # Copies that hold later changes, such as a new vocabulary size, stay with the model.
            writes += undo.taken_back(
                module, record, () if is_as_before else configs.held_by(module)
            )
        for key in (edits.HOOK_KEY, training.HOOK_KEY):
            writes += [w for module in root.modules() for w in edits.hooked(module, key=key)]
        writes += edits.swapped(root, {layer: layer.stock for layer in layers})
        holders = [
            vars(m)[name] for m in records for name in (FUSION, turns.TURNS) if name in vars(m)
        ]
        edits.commit(writes)
        diversions.release(*layers, *holders)
    return model


def describe(model: nn.Module) -> dict[str, str]:
    """What a patch does to each rotary module and each norm of q or k, by the module's name.

    A value is "patched" or "fused", or begins with "not patched" or "not fused" and says why. It
    holds for the model as it is now: a hook that is added later unfuses its norm.
    """
    states = {}
    for path, module in model.named_modules():
        if isinstance(module, PatchedRotary):
            states[path] = "patched"
        elif _LEFT_ALONE in vars(module):
            states[path] = f"not patched: {vars(module)[_LEFT_ALONE]}"
        elif FUSION in vars(module):
            norms = vars(module)[FUSION].states(module)
            states |= {f"{path}.{name}".lstrip("."): state for name, state in norms.items()}
    return states


def _layers(root: nn.Module) -> list[PatchedRotary]:
    return [module for module in root.modules() if isinstance(module, PatchedRotary)]


def _routes(
    root: Any, seen: trial.Seen, references: Mapping[nn.Module, trial.Reference], model: Model
) -> Routes:
    specs = matching.live_specs(root, model)
    agrees = {s: partial(matching.agrees_at_any_position, each) for s, each in references.items()}
    return {
        stock: matching.match(recorder.calls.values(), model.architecture, specs, agrees[stock])
        for stock, recorder in seen.recorders.items()
    }


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def _decoder(root: Any) -> Any:
    if root.config.is_encoder_decoder:
        raise ConfigError("it has an encoder and a decoder, and a patch serves one language model.")
    # In an encoder, what goes by the name of decoder is the output layer.
    decoder = root.get_decoder()
    decoder = decoder if isinstance(decoder, PreTrainedModel) else root.base_model
    try:
        decoder.get_input_embeddings()
    except NotImplementedError:
        parts = [name for name, part in root.named_children() if isinstance(part, PreTrainedModel)]
        remedy = f" Patch one of its parts: {', '.join(parts)}." if parts else ""
        raise ConfigError(f"it is not one language model.{remedy}") from None
    return decoder
