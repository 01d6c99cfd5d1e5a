"""`patch`, and the calls that repeat it, describe it and take it back."""

import os
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import nn
from transformers import PreTrainedModel

from ropecore.config.source import plain_copy
from ropecore.errors import ConfigError, show
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.modules import outermost
from ropecore_hosts.transformers import configs, diversions, edits, saving
from ropecore_hosts.transformers.fusing import FUSION
from ropecore_hosts.transformers.layer import PatchedRotary
from ropecore_hosts.transformers.plan import LEFT_ALONE, plan_patch
from ropecore_hosts.transformers.turns import TURNS

M = TypeVar("M", bound=nn.Module)


def patch(
    model: M,
    rope_scaling: Mapping[str, Any] | None = None,
    *,
    fixed_length: int | None = None,
    fuse_norms: bool = True,
) -> M:
    """Make `model` take its frequencies, its rotation and its M-RoPE positions from ropecore.

    `rope_scaling` is merged over the config's own block, and is saved with the model.
    `fixed_length` fixes length-dependent scalings at their values for that many tokens, as a KV
    cache needs. With `fuse_norms`, the rotation's kernel also applies the norms of q and k. The
    model is changed in place, and returned.

    A few tokens are run through the model, and each rotation that it makes is compared with ours.
    If they differ, a `ConfigError` says how, and the model is left as it was.
    """
    root = _pretrained(model)
    if not isinstance(fuse_norms, bool):
        raise ConfigError(f"fuse_norms is {show(fuse_norms)}; it must be True or False.")
    with exclusive():
        if _layers(root):
            raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
        _refuse_flat_parameters(model)
        plan = plan_patch(root, rope_scaling, fixed_length, fuse_norms)
        settings = {
            "rope_scaling": plain_copy(rope_scaling, "rope_scaling") or None,
            "fixed_length": fixed_length and int(fixed_length),
            "fuse_norms": fuse_norms,
        }
        saving.prepare(settings)
        changes = [*plan.changes, (root, saving.SETTINGS, settings)]
        writes = [*edits.swapped(root, plan.layers), *edits.assigned(root, changes)]
        writes += [w for module, hooks in plan.hooks.items() for w in edits.hooked(module, *hooks)]
        for holder in (*plan.layers.values(), *(x for _, n, x in changes if n in (FUSION, TURNS))):
            holder.hold()  # type: ignore[attr-defined]
        edits.commit(writes)
    return model


def restore(model: M, source: str | os.PathLike[str], **hub_options: Any) -> M:
    """Patch `model` as the one that was saved in `source` had been patched, and return it.

    `source` is the folder or the Hub id of an adapter, a checkpoint or a whole model. `hub_options`
    are those of `from_pretrained`, such as `revision` and `subfolder`.
    """
    settings = saving.read(source, **hub_options)
    present = vars(_pretrained(model)).get(saving.SETTINGS, {})
    return model if settings.items() <= present.items() else patch(model, **settings)


def unpatch(model: M) -> M:
    """Take back all that `patch` did, `rope_scaling` included, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = _pretrained(model)
    with exclusive():
        layers = _layers(root)
        records = {module: undo for module in root.modules() if (undo := edits.record(module))}
        if not layers:
            raise ConfigError(f"This {type(root).__name__} is not patched.")
        if not any(undo.is_root for undo in records.values()):
            raise ConfigError(
                f"This {type(root).__name__} was patched as part of a larger model. Unpatch that."
            )
        copies = {
            id(config): (config, undo.replaced[name])
            for module, undo in records.items()
            for name, config in configs.held_by(module).items()
            if name in undo.replaced
        }
        writes, is_as_before = configs.unscaling(list(copies.values()))
        for module, undo in records.items():
            # Copies that hold later changes, such as a new vocabulary size, stay with the model.
            writes += edits.taken_back(
                module, undo, () if is_as_before else configs.held_by(module)
            )
        writes += [write for module in root.modules() for write in edits.hooked(module)]
        writes += edits.swapped(root, {layer: layer.stock for layer in layers})
        holders = [vars(m)[name] for m in records for name in (FUSION, TURNS) if name in vars(m)]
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
        elif LEFT_ALONE in vars(module):
            states[path] = f"not patched: {vars(module)[LEFT_ALONE]}"
        elif FUSION in vars(module):
            norms = vars(module)[FUSION].states(module)
            states |= {f"{path}.{name}".lstrip("."): state for name, state in norms.items()}
    return states


def _layers(root: nn.Module) -> list[PatchedRotary]:
    return [module for module in root.modules() if isinstance(module, PatchedRotary)]


def _refuse_flat_parameters(model: nn.Module) -> None:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp and any(isinstance(part, fsdp.FullyShardedDataParallel) for part in model.modules()):
        raise ConfigError(
            "A model in FullyShardedDataParallel cannot be patched, and is unchanged. Patch it "
            "before you wrap it, or shard it with fully_shard."
        )


def _pretrained(model: object) -> Any:
    """The transformers model itself, out of any wrappers for adapters, compiling or DDP."""
    found = (
        list(dict.fromkeys(outermost(model, PreTrainedModel)))
        if isinstance(model, nn.Module)
        else []
    )
    if len(found) != 1:
        raise ConfigError(
            f"Pass one loaded transformers model. This {type(model).__name__} holds {len(found)}."
        )
    return found[0]
