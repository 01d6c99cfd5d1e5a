"""`patch` and `unpatch`. A patch is planned and checked in full before the model is changed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from torch import nn
from transformers import PreTrainedModel

from ropecore.errors import ConfigError, RopeError, show
from ropecore.integrations.transformers import configs, dispatchers, edits, positions, trial
from ropecore.integrations.transformers.layer import PatchedRotary, Route
from ropecore.integrations.transformers.matching import match
from ropecore.integrations.transformers.reference import Reference, description
from ropecore.integrations.transformers.rescaling import Rescaling, plan_rescaling
from ropecore.loading import fix_length, load
from ropecore.rotary import Rotary

M = TypeVar("M", bound=nn.Module)


def patch(
    model: M, rope_scaling: Mapping[str, Any] | None = None, *, fixed_length: int | None = None
) -> M:
    """Make `model` take its frequencies, its rotation and its M-RoPE positions from ropecore.

    `rope_scaling` is merged over the config's own block, and is saved with the model.
    `fixed_length` fixes length-dependent scalings at their values for that many tokens, as a KV
    cache needs. The model is changed in place, and returned.

    A few tokens are run through the model, and each rotation that it makes is compared with ours.
    If they differ, a `ConfigError` says how, and the model is left as it was.
    """
    root = _pretrained(model)
    if any(isinstance(module, PatchedRotary) for module in root.modules()):
        raise ConfigError(f"This {type(root).__name__} is patched already. Call unpatch first.")
    plain = load(root.config)
    scaled = plain if rope_scaling is None else load(root.config, rope_scaling=rope_scaling)

    with _step(root, "a trial run"):
        decoder = _decoder(root)
        recorders = trial.observe(decoder)
    with _step(root, "checking its rotation"):
        routes = {
            stock: match(recorder.calls.values(), recorder.reference, plain)
            for stock, recorder in recorders.items()
        }
    plan = Rescaling({stock: stock for stock in recorders}, [])
    if rope_scaling:
        with _step(root, f"applying {show(rope_scaling)} in transformers"):
            plan = plan_rescaling(root, decoder, recorders, rope_scaling, plain, scaled)
            routes = {
                stock: match(recorder.calls.values(), Reference(plan.rotaries[stock]), scaled)
                for stock, recorder in recorders.items()
            }
    with _step(root, "checking its positions"):
        indexes = positions.rope_indexes(root, decoder, scaled)
    layers = {
        stock: PatchedRotary(
            stock,
            _fixed(routes[stock], fixed_length),
            recorder.parts,
            description(plan.rotaries[stock]),
        )
        for stock, recorder in recorders.items()
    }

    edits.swap_modules(decoder, layers)
    edits.mark_root(root)
    for module, name, value in plan.changes:
        edits.assign(module, name, value)
    for host, index in indexes.items():
        edits.assign(host, positions.METHOD, index)
    return model


def unpatch(model: M) -> M:
    """Take back all that `patch` did, `rope_scaling` included, and return the model.

    What has happened to the model since, such as training or a move to another device, stays.
    """
    root = _pretrained(model)
    layers = [module for module in root.modules() if isinstance(module, PatchedRotary)]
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
    # A list, so that each copy is unscaled whatever the others say.
    if not all([configs.unscale(*pair) for pair in copies.values()]):  # noqa: C419
        # The copies hold later changes, such as a new vocabulary size, so the model keeps them.
        for module, undo in records.items():
            for name in configs.held_by(module):
                undo.replaced.pop(name, None)
    for module in records:
        edits.take_back(module)
    edits.swap_modules(root, {layer: layer.stock for layer in layers})
    for layer in layers:
        dispatchers.release(layer)
    return model


def _pretrained(model: object) -> Any:
    """The transformers model itself, out of any wrappers for adapters, compiling or DDP."""
    found = list(dict.fromkeys(_outermost(model))) if isinstance(model, nn.Module) else []
    if len(found) != 1:
        raise ConfigError(
            f"Pass one loaded transformers model. This {type(model).__name__} holds {len(found)}."
        )
    return found[0]


def _outermost(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, PreTrainedModel):
        yield module
    else:
        for child in module.children():
            yield from _outermost(child)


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


@contextlib.contextmanager
def _step(root: nn.Module, doing: str) -> Iterator[None]:
    """Turn whatever goes wrong, in our checks or in the model's own code, into a refusal."""
    refusal = f"{type(root).__name__} cannot be patched, and is unchanged:"
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{refusal} {error}") from None
    except RopeError:
        raise
    except Exception as error:
        raise ConfigError(f"{refusal} {doing} raised {type(error).__name__}: {error}") from error


def _fixed(routes: list[Route], length: int | None) -> list[Route]:
    return [r._replace(rotary=Rotary(fix_length(r.rotary.spec, length))) for r in routes]
