"""Plans a patch, and checks it in full, while the model stays as it is."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from ropecore.errors import ConfigError, RopeError, UnknownArchitectureError, quietly, show
from ropecore.loading import fix_length, load
from ropecore.model import Model
from ropecore.rotary import Rotary
from ropecore_hosts.transformers import edits, positions, towers, trial, turns
from ropecore_hosts.transformers.config_file import warn_if_misread
from ropecore_hosts.transformers.fusing import FUSION
from ropecore_hosts.transformers.fusion_plan import plan_fusions
from ropecore_hosts.transformers.layer import PatchedRotary, Route
from ropecore_hosts.transformers.matching import agrees_at_any_position, match
from ropecore_hosts.transformers.reference import Reference, description
from ropecore_hosts.transformers.rescaling import Rescaling, plan_rescaling

LEFT_ALONE = "_ropecore_left_alone"  # On a tower's rotary module: why it is not patched.

Routes = dict[nn.Module, list[Route]]


@dataclass
class Plan:
    layers: dict[nn.Module, PatchedRotary] = field(default_factory=dict)  # by stock module
    changes: list[edits.Change] = field(default_factory=list)
    hooks: dict[nn.Module, tuple[edits.Hook, edits.Hook]] = field(default_factory=dict)


def plan_patch(
    root: Any, rope_scaling: Mapping[str, Any] | None, fixed_length: int | None, fuse_norms: bool
) -> Plan:
    plain = load(root.config)
    scaled = plain if rope_scaling is None else load(root.config, rope_scaling=rope_scaling)
    with step(root, "a trial run"):
        decoder = _decoder(root)
        seen = trial.observe(decoder)
    with step(root, "checking its rotation"):
        routes = _routes(seen, {s: r.reference for s, r in seen.recorders.items()}, plain)
    rescaling = Rescaling({stock: stock for stock in seen.recorders}, [])
    if rope_scaling:
        with step(root, f"applying {show(rope_scaling)} in transformers"):
            rescaling = plan_rescaling(root, decoder, seen, rope_scaling, plain, scaled)
            routes = _routes(seen, {s: Reference(r) for s, r in rescaling.rotaries.items()}, scaled)
    with step(root, "checking its positions"):
        indexes = positions.rope_indexes(root, decoder, scaled)

    plan = Plan(changes=list(rescaling.changes))
    for stock, recorder in seen.recorders.items():
        fixed = [
            r._replace(rotary=Rotary(fix_length(r.rotary.spec, fixed_length)))
            for r in routes[stock]
        ]
        about = description(rescaling.rotaries[stock])
        plan.layers[stock] = PatchedRotary(stock, fixed, recorder.parts, about)
    follows_length = any(layer.follows_length for layer in plan.layers.values())
    plan.hooks[decoder] = (turns.check_cached_length if follows_length else None, None)
    for host, index in indexes.items():
        hooks = turns.Turns(root, host, scaled)
        plan.changes += [(host, positions.METHOD, index), (host, turns.TURNS, hooks)]
        plan.hooks[host] = hooks.before_host, hooks.after_host
        plan.hooks[decoder] = plan.hooks[decoder][0], hooks.after_decoder
    if fuse_norms:
        plan.changes += _fusions(seen, routes)
    for tower, stock in towers.towers(root, decoder):
        _add_tower(plan, root, tower, stock, fuse_norms)
    warn_if_misread(root.config, rope_scaling, plain, scaled)
    return plan


@contextlib.contextmanager
def step(root: nn.Module, doing: str) -> Iterator[None]:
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


def _routes(seen: trial.Seen, references: Mapping[nn.Module, Reference], model: Model) -> Routes:
    return {
        stock: match(
            recorder.calls.values(),
            model,
            functools.partial(agrees_at_any_position, references[stock]),
        )
        for stock, recorder in seen.recorders.items()
    }


def _fusions(seen: trial.Seen, routes: Routes) -> list[edits.Change]:
    fusions = plan_fusions(seen.visits, {seen.recorders[s]: each for s, each in routes.items()})
    return [(attention, FUSION, fusion) for attention, fusion in fusions.items()]


def _add_tower(plan: Plan, root: Any, tower: Any, stock: nn.Module, fuse_norms: bool) -> None:
    """A tower that cannot be patched keeps its own rotation, which is no reason to refuse."""
    try:
        seen, routes = towers.check(tower, stock, quietly(load, root.config, part="vision"))
    except UnknownArchitectureError:
        plan.changes.append((stock, LEFT_ALONE, "no installed plugin serves it"))
    except Exception as error:
        why = error if isinstance(error, RopeError) else f"a trial run raised {error!r}"
        plan.changes.append((stock, LEFT_ALONE, str(why)))
    else:
        parts = seen.recorders[stock].parts
        plan.layers[stock] = towers.PatchedGridRotary(stock, routes, parts, description(stock))
        plan.changes += _fusions(seen, {stock: routes}) if fuse_norms else []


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
