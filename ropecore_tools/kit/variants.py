"""Edits an example config into others: with other values, without keys, and with a scaling."""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from ropecore.config.rope_block import BLOCK_KEYS, ROPE_KEYS
from ropecore.config.shape import TEXT_SECTIONS

Json = dict[str, Any]
KeyPath = tuple[str, ...]
Edit = Mapping[KeyPath, Any]

NULL = object()
# These say which model or scaling the rest describes.
NAMING_KEYS = ("model_type", "architectures", "_class_name", "rope_type", "type")
SCALINGS: dict[str, Json] = {
    "yarn": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
    "linear": {"rope_type": "linear", "factor": 3.0},
    "dynamic": {"rope_type": "dynamic", "factor": 2.0},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}

_FACTORS = {"factor", "long_factor"}
HEADS = re.compile("heads?$")
HIDDEN = re.compile("(hidden_size|d_model|n_embd|embed_dim|^dim)$")
_WIDTH = re.compile("dim|channels|section|head_size")


def variants(
    example: Json, scalings: Sequence[str], is_axial: bool, accepts: Callable[[Json], bool]
) -> Iterator[tuple[str, Json]]:
    """Named configs, each as far from the example as `accepts` allows."""
    found = dict(leaves(example))
    widths = _doubled_widths(found)
    others = [
        {path: value}
        for path, old in found.items()
        if path not in widths and (value := _another(path[-1], old)) is not None
    ]
    yield "other values", _furthest(example, [widths, *others], accepts)
    yield "defaults", _furthest(example, _removals(example), accepts)
    yield "no rope block", without(example, BLOCK_KEYS)
    sections = [key for key, value in example.items() if _names_a_model(value)]
    if sections and not is_axial:  # A wrapper has defaults for its language model, or for its type.
        yield "unnamed sections", edited(example, {(key, "model_type"): None for key in sections})
        yield "no sections", edited(bare(example), {(key,): None for key in sections})
    for path, value in found.items():
        # Switches, and keys that take the place of a rule, would hide the others' effect.
        if isinstance(value, bool):
            yield f"{path[-1]} {str(not value).lower()}", edited(example, {path: not value})
        elif path[-1] == "head_dim" or (isinstance(value, list) and path not in widths):
            yield f"without {path[-1]}", edited(example, {path: None})
    if not is_axial:
        text = text_section(example)
        written = {path[-1] for path in found}
        # Many models' code reads these, and many ignores them.
        for key, value in (("head_dim", 24), ("partial_rotary_factor", 0.5)):
            if key not in written:
                yield f"with {key}", edited(example, {(*text, key): value})
        yield "unscaled", _unscaled(example)
        for name in scalings:
            yield f"scaled by {name}", scaled(example, SCALINGS[name])


def leaves(config: Mapping[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from leaves(value, (*path, key))
        elif key not in NAMING_KEYS:
            yield (*path, key), value


def edited(config: Json, edit: Edit) -> Json:
    """A copy with a value at each path. None removes the key, and NULL writes a null."""
    config = copy.deepcopy(config)
    for (*parents, key), value in edit.items():
        section = config
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                if value is None:
                    break
                section[parent] = {}
            section = section[parent]
        else:
            section.pop(key, None)
            if value is not None:
                section[key] = None if value is NULL else value
    return config


def without(config: Json, keys: Collection[str]) -> Json:
    """A copy that has these keys in no section."""
    return {
        key: without(value, keys) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in keys
    }


def bare(config: Json) -> Json:
    """Only what names the model and its parts."""
    return edited(config, {path: None for edit in _removals(config) for path in edit})


def scaled(config: Json, scaling: Json) -> Json:
    """With a scaling in the language model's rope block, or in each layer type's."""
    path = text_section(config)
    text = section_at(config, path)
    key = next((key for key in BLOCK_KEYS[::-1] if text.get(key)), BLOCK_KEYS[-1])
    blocks = [(name,) for name, part in (text.get(key) or {}).items() if isinstance(part, dict)]
    if scaling["rope_type"] == "yarn" and "qk_rope_head_dim" in text:
        scaling = scaling | {"mscale": 0.9, "mscale_all_dim": 0.6}
    values = {"type": None, **scaling}
    return edited(config, {(*path, key, *b, k): values[k] for b in blocks or [()] for k in values})


def _unscaled(config: Json, is_block: bool = False) -> Json:
    if is_block and config.keys() & _FACTORS:
        kept = (*ROPE_KEYS, "mrope_section")
        return {"rope_type": "default"} | {key: config[key] for key in kept if key in config}
    return {
        key: _unscaled(value, is_block or key in BLOCK_KEYS) if isinstance(value, dict) else value
        for key, value in config.items()
    }


def has_scaling(block: Mapping[str, Any]) -> bool:
    return any(path[-1] in _FACTORS for path, _ in leaves(block))


def _names_a_model(section: object) -> bool:
    return isinstance(section, dict) and "model_type" in section


def _furthest(config: Json, edits: Sequence[Edit], accepts: Callable[[Json], bool]) -> Json:
    """With all the edits, or else with each in turn that is accepted."""
    whole = edited(config, {path: value for edit in edits for path, value in edit.items()})
    if accepts(whole):
        return whole
    for edit in edits:
        if (trial := edited(config, edit)) != config and accepts(trial):
            config = trial
    return config


def _removals(config: Json) -> list[Edit]:
    """Keys that must agree go together, before each goes alone."""
    found = dict(leaves(config))
    blocks = {path[: i + 1] for path in found for i, key in enumerate(path) if key in BLOCK_KEYS}
    widths = dict.fromkeys(_doubled_widths(found))
    return [widths, *({path: None} for path in (*sorted(blocks), *found))]


def _doubled_widths(found: Mapping[KeyPath, Any]) -> dict[KeyPath, Any]:
    """Twice the heads, each twice as wide, and twice each part of a head."""
    with_heads = {path[:-1] for path in found if HEADS.search(path[-1])}
    edit: dict[KeyPath, Any] = {}
    for path, value in found.items():
        factor = 4 if HIDDEN.search(path[-1]) and path[:-1] in with_heads else 2
        if any(pattern.search(path[-1]) for pattern in (HEADS, HIDDEN, _WIDTH)):
            if type(value) is int:
                edit[path] = value * factor
            elif isinstance(value, list) and all(type(each) is int for each in value):
                edit[path] = [each * 2 for each in value]
    return edit


def _another(key: str, value: Any) -> Any:
    if type(value) is int:
        if key.endswith(("_id", "_index")):
            return value + 17
        if key.endswith(("hidden_layers", "n_layer")):
            return value + 7  # Deep enough for each type of layer.
        return value + 1 if value < 8 else value * 2
    if type(value) is float:
        return value / 2 if value <= 1 else value * 1.5
    return value[::-1] if isinstance(value, list) else None


def text_section(config: Json) -> KeyPath:
    """Where the language model's keys are: its usual section, or the first that has rope keys."""
    for key in TEXT_SECTIONS:
        if isinstance(config.get(key), dict):
            return (key, *text_section(config[key]))
    if not config.keys() & {*BLOCK_KEYS, "rope_theta"}:
        for key, section in config.items():
            if isinstance(section, dict) and not re.search("vision|audio", key):
                path = text_section(section)
                if section_at(section, path).keys() & {*BLOCK_KEYS, "rope_theta"}:
                    return (key, *path)
    return ()


def section_at(config: Json, path: KeyPath) -> Json:
    for key in path:
        config = config.get(key) or {}
    return config
