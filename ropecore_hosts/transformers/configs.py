"""Writes a new scaling into a copy of a model's config, and takes it out again."""

import copy
from collections.abc import Mapping, Sequence, Set
from typing import Any

from torch import nn
from transformers import PreTrainedConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ropecore.config.rope_block import ORIGINAL_LENGTH
from ropecore.config.source import plain_copy
from ropecore.errors import ConfigError, show
from ropecore.frequencies.scalings import SCALING_KEYS
from ropecore.model import Model
from ropecore.spec import RotarySpec
from ropecore_hosts.transformers.edits import ABSENT, Write

_MAX_LENGTH = "max_position_embeddings"
_WRITTEN = ("rope_parameters", _MAX_LENGTH, ORIGINAL_LENGTH, "head_dim")

# The scalings that name their trained length in transformers. Others take the maximum length.
_NAME_THEIR_LENGTH = ("yarn", "llama3", "longrope")


def held_by(module: nn.Module) -> dict[str, Any]:
    return {k: value for k, value in vars(module).items() if isinstance(value, PreTrainedConfig)}


def scaled_copies(
    root: Any,
    decoder: Any,
    rope_scaling: Mapping[str, Any],
    needed: Set[str],
    plain: Model,
    scaled: Model,
) -> dict[int, Any]:
    """Copies of the model's configs, by the id of each original, with the scaling written in.

    Copies, because models that were built from one config object share it. `needed` are the keys of
    the rope block that the model reads for other ends than its frequencies.
    """
    configs = [config for module in root.modules() for config in held_by(module).values()]
    copies = dict(zip(map(id, configs), copy.deepcopy(configs), strict=True))
    values = _values(
        decoder.config, plain_copy(rope_scaling, "rope_scaling"), needed, plain, scaled
    )
    for config in (copies[id(decoder.config)], copies[id(root.config)].get_text_config()):
        for name, value in values.items():
            setattr(config, name, copy.deepcopy(value))
    return copies


def reloaded(config: Any) -> Any:
    """The config as transformers will read it once it has been saved."""
    try:
        return type(config).from_dict(config.to_dict())
    except Exception as error:  # Its validators raise errors of several unrelated kinds.
        raise ConfigError(
            f"{type(config).__name__} does not accept this scaling, so transformers could not load "
            f"the saved model: {error}"
        ) from error


def unscaling(pairs: Sequence[tuple[Any, Any]]) -> tuple[list[Write], bool]:
    """What takes the scaling out of each (copy, original), and whether they are then the same."""
    drafts = copy.deepcopy([scaled for scaled, _ in pairs])
    same = [_unscale(draft, original) for draft, (_, original) in zip(drafts, pairs, strict=True)]
    writes: list[Write] = []
    for draft, (scaled, _) in zip(drafts, pairs, strict=True):
        now, wanted = vars(scaled.get_text_config()), vars(draft.get_text_config())
        writes += [(now, name, ABSENT) for name in now.keys() - wanted.keys()]
        writes += [(now, name, x) for name, x in wanted.items() if now.get(name, ABSENT) != x]
    return writes, all(same)


def _unscale(scaled: Any, original: Any) -> bool:
    now, before = scaled.get_text_config(), original.get_text_config()
    for name in _WRITTEN:  # As attributes, because some configs keep them under other names.
        if not hasattr(before, name):
            vars(now).pop(name, None)
        elif getattr(now, name) != getattr(before, name):
            setattr(now, name, copy.deepcopy(getattr(before, name)))
    same_attention = scaled._attn_implementation == original._attn_implementation
    return bool(same_attention and scaled.to_dict() == original.to_dict())


def _values(
    config: Any, changes: dict[str, Any], needed: Set[str], plain: Model, scaled: Model
) -> dict[str, Any]:
    old = config.rope_parameters
    if any(isinstance(block, dict) for block in old.values()):
        is_keyed = any(isinstance(block, dict) for block in changes.values())
        # The plugin knows which layer types a flat block applies to.
        blocks = {
            name: _merged(old[name], changes.get(name, {}) if is_keyed else changes, needed, spec)
            for name, spec in scaled.specs.items()
            if old.get(name) and spec != plain.specs[name]
        }
        values = {"rope_parameters": old | blocks}
    else:
        blocks = {"": _merged(old, changes, needed, next(iter(scaled.specs.values())))}
        values = {"rope_parameters": blocks[""]}
    if getattr(config, "head_dim", 0) is None:  # transformers' scalings fail on a null there.
        values["head_dim"] = next(iter(scaled.specs.values())).head_dim
    for block in blocks.values():
        # `generate` stops at the maximum length. Scalings that do not name the trained length take
        # it from there, so for them it has to stay.
        if block["rope_type"] in _NAME_THEIR_LENGTH:
            values[_MAX_LENGTH] = scaled.context_length
            if hasattr(config, ORIGINAL_LENGTH):
                values[ORIGINAL_LENGTH] = block[ORIGINAL_LENGTH]
    return values


def _merged(
    old: dict[str, Any], changes: dict[str, Any], needed: Set[str], spec: RotarySpec
) -> dict[str, Any]:
    if spec.scaling is None:
        raise ConfigError("its plugin computes its own frequencies, which no config could store.")
    rope_type = spec.scaling.rope_type
    shared = [name for name in SCALING_KEYS if name in ("default", *ROPE_INIT_FUNCTIONS)]
    if rope_type not in shared:
        raise ConfigError(
            f"transformers has no {show(rope_type)} scaling, so it could not load the saved model. "
            f"Use one of {', '.join(shared)}."
        )
    stale = {"type"}
    if rope_type != old.get("rope_type"):
        # A key that only the old scaling read would be reported on every load.
        kept = set(SCALING_KEYS[rope_type])
        if rope_type not in _NAME_THEIR_LENGTH:
            kept.discard(ORIGINAL_LENGTH)
        stale |= set().union(*SCALING_KEYS.values()) - kept - needed
    block = {key: value for key, value in old.items() if key not in stale}
    block |= {key: value for key, value in changes.items() if key != "type" and value is not None}
    block["rope_type"] = rope_type
    if rope_type in _NAME_THEIR_LENGTH:
        block[ORIGINAL_LENGTH] = spec.scaling.trained_length
    return block
