"""Writes a new scaling into a copy of a model's config, and takes it out again."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import nn
from transformers import PreTrainedConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ropecore import ConfigError, Model, RotarySpec, differences
from ropecore_hosts.patching.edits import ABSENT, Write
from ropecore_hosts.transformers.files import Loader

_MAX_LENGTH = "max_position_embeddings"
_TRAINED_LENGTH = "original_max_position_embeddings"
_WRITTEN = ("rope_parameters", _MAX_LENGTH, _TRAINED_LENGTH, "head_dim")

# The scalings that name their trained length in transformers. Others take the maximum length.
_NAME_THEIR_LENGTH = ("yarn", "llama3", "longrope")


def held_by(module: nn.Module) -> dict[str, Any]:
    return {k: value for k, value in vars(module).items() if isinstance(value, PreTrainedConfig)}


def rope_values(config: Any) -> dict[str, Any]:
    """The values of a config that a scaling may change."""
    text = config.get_text_config()
    # Where a value differs by layer, the config has none of its own to give.
    stated = text.to_dict().keys() | text.attribute_map.keys()
    return {name: getattr(text, name) for name in _WRITTEN[:3] if name in stated}


def write(config: Any, values: Mapping[str, Any]) -> Any:
    for name, value in values.items():
        setattr(config.get_text_config(), name, copy.deepcopy(value))
    return config


def scaled_copies(
    root: Any, decoder: Any, rope_scaling: dict[str, Any], load: Loader
) -> dict[int, Any]:
    """Copies of the model's configs, by the id of each original, with the scaling written in.

    Copies, because models that were built from one config object share it.
    """
    configs = [config for module in root.modules() for config in held_by(module).values()]
    copies = dict(zip(map(id, configs), copy.deepcopy(configs), strict=True))
    plain, scaled = load(root.config), load(root.config, rope_scaling=rope_scaling)

    def is_stale(key: str) -> bool:
        """Whether only the old scaling reads a key. What reads it refuses a value of no use."""
        config = copy.deepcopy(root.config)
        for block in _blocks(config.get_text_config().rope_parameters):
            block |= {key: "?"} if key in block else {}
        return not _loads(load, config, None) and _loads(load, config, rope_scaling)

    values = _values(decoder.config, rope_scaling, is_stale, plain, scaled)
    write(copies[id(decoder.config)], values)
    if differences(load(write(copies[id(root.config)], values)), scaled):
        raise ConfigError("its config cannot store this scaling.")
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
    config: Any,
    changes: dict[str, Any],
    is_stale: Callable[[str], bool],
    plain: Model,
    scaled: Model,
) -> dict[str, Any]:
    old = config.rope_parameters
    if any(isinstance(block, dict) for block in old.values()):
        is_keyed = any(isinstance(block, dict) for block in changes.values())
        # The plugin knows which layer types a flat block applies to.
        blocks = {
            name: _merged(old[name], changes.get(name, {}) if is_keyed else changes, is_stale, spec)
            for name, spec in scaled.specs.items()
            if old.get(name) and spec != plain.specs[name]
        }
        values = {"rope_parameters": old | blocks}
    else:
        blocks = {"": _merged(old, changes, is_stale, next(iter(scaled.specs.values())))}
        values = {"rope_parameters": blocks[""]}
    if getattr(config, "head_dim", 0) is None:  # transformers' scalings fail on a null there.
        values["head_dim"] = next(iter(scaled.specs.values())).head_dim
    for block in blocks.values():
        # `generate` stops at the maximum length. Scalings that do not name the trained length take
        # it from there, so for them it has to stay.
        if block["rope_type"] in _NAME_THEIR_LENGTH:
            values[_MAX_LENGTH] = scaled.context_length
            if hasattr(config, _TRAINED_LENGTH):
                values[_TRAINED_LENGTH] = block[_TRAINED_LENGTH]
    return values


def _merged(
    old: dict[str, Any], changes: dict[str, Any], is_stale: Callable[[str], bool], spec: RotarySpec
) -> dict[str, Any]:
    if spec.scaling is None:
        raise ConfigError("its plugin computes its own frequencies, which no config could store.")
    rope_type = spec.scaling.rope_type
    shared = ["default", *ROPE_INIT_FUNCTIONS]
    if rope_type not in shared:
        raise ConfigError(
            f"transformers has no {rope_type!r} scaling, so it could not load the saved model. "
            f"Use one of {', '.join(shared)}."
        )
    is_new = rope_type != old.get("rope_type")
    block = {key: x for key, x in old.items() if key != "type" and not (is_new and is_stale(key))}
    block |= {key: value for key, value in changes.items() if key != "type" and value is not None}
    block["rope_type"] = rope_type
    if rope_type in _NAME_THEIR_LENGTH:
        block[_TRAINED_LENGTH] = spec.scaling.trained_length
    return block


def _blocks(parameters: dict[str, Any]) -> list[dict[str, Any]]:
    return [block for block in parameters.values() if isinstance(block, dict)] or [parameters]


def _loads(load: Loader, config: Any, rope_scaling: dict[str, Any] | None) -> bool:
    try:
        load(config, rope_scaling=rope_scaling)
    except ConfigError:
        return False
    return True
