"""Gathers a model's rope parameters, wherever and however they are written, into one block."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ropecore.config.log import OVERRIDE, ReadLog
from ropecore.config.values import same
from ropecore.config.view import Config, printable
from ropecore.errors import show

# Later blocks win: a `rope_scaling` beside `rope_parameters` is what a person added by hand.
BLOCK_KEYS = ("rope_parameters", "rope_scaling")
BASE_KEYS = ("rope_theta", "rotary_emb_base")
FRACTION_KEYS = ("partial_rotary_factor", "rotary_pct")
ORIGINAL_LENGTH = "original_max_position_embeddings"
ROPE_KEYS = ("rope_theta", "partial_rotary_factor")
DEFAULT_BASE = 10_000.0

_UNSET = {"rope_theta": DEFAULT_BASE, "partial_rotary_factor": 1.0}
_TYPE_SPELLINGS = {"mrope": "default", "su": "longrope"}


class Entry(NamedTuple):
    value: Any
    path: str


def rope_block(
    config: Config,
    layer_type: str | None = None,
    *,
    scaled: bool = True,
    base_keys: Sequence[str] = BASE_KEYS,
    type_aliases: Mapping[str, str] | None = None,
) -> Config:
    """The rope parameters of `config` in their new spelling, with `load`'s override merged in.

    Blocks may be keyed by layer type; `layer_type` picks one, and its block is empty if null. A
    block that is not keyed applies to this type only if `scaled`. `base_keys` name the base where
    it stands outside the block. `type_aliases` rename the scalings that a family reads otherwise.

    `load` refuses each key in the block that nothing has read. See `Config.ignore`.
    """
    log = config._origin.log or ReadLog()
    log.sections.setdefault(config._prefix, config)
    log.blocks[config._prefix] = None
    scope = f"{layer_type}." if layer_type else ""
    entries: dict[str, Entry] = {}
    keyed = False
    nulls: dict[str, str] = {}
    for name in BLOCK_KEYS:
        part, is_keyed = _for_layer(config.section(name), layer_type, scaled, log)
        keyed |= is_keyed
        nulls |= {key: part.path(key) for key, value in part._data.items() if value is None}
        added = written_block(part, type_aliases or {})
        _yield_to(added, entries, log)
        _merge(config, entries, added)

    if layer_type and config._data.get("rope_parameters") == {}:
        used = "each layer type's defaults would be used, which transformers may not do"
        config.refuse("rope_parameters", f"is empty, so {used}. Remove it.")
    defaults = _family_defaults(config, layer_type, scaled, base_keys, has_block=bool(entries))
    if "truncate" in nulls:  # transformers only tests the value.
        defaults["truncate"] = False
    outside = {"rope_theta": base_keys, "partial_rotary_factor": FRACTION_KEYS}
    gathered = {config.path(key) for keys in outside.values() for key in keys} - log.read
    for key, spellings in outside.items():
        if not (entry := _outside(config, spellings)):
            continue
        # Beside keyed blocks, an outer value is a fallback: a conflict only if no type takes it.
        if not (keyed and key in entries):
            inner, entries[key] = entries.get(key), entry
            _merge(config, entries, {key: inner} if inner else {})
        # transformers saves a family's default there, whatever the blocks say.
        is_default = same(entry.value, defaults.get(key, _UNSET[key]))
        taken = entries[key] if keyed and not is_default else entry
        log.fallbacks.setdefault(entry.path, (entry.value, []))[1].append(taken.value)
    if not keyed and (entry := _outside(config, [ORIGINAL_LENGTH])):
        _merge(config, entries, {ORIGINAL_LENGTH: entry})  # The outer one wins in transformers.

    if config._origin.override is not None:
        log.read.add(OVERRIDE)
        override = Config(config._origin.override, config._origin, f"{OVERRIDE}'s ")
        changes = written_block(_for_layer(override, layer_type, scaled, log)[0], {})
        if "rope_type" in changes:
            log.read.update(e.path for k, e in entries.items() if not k.startswith("mrope"))
        _refuse_stale_scale(config, entries, changes)
        entries |= changes

    data = {key: entry.value for key, entry in entries.items()}
    rope_type = data.get("rope_type") or defaults.get("rope_type", "default")
    log.must_read.update((e.path, _without(rope_type)) for e in entries.values())
    # To gather a key into the block is not yet to use it.
    log.read -= gathered & {entry.path for entry in entries.values()}
    log.written.update((e.path, e.value) for e in entries.values())
    paths = {key: entry.path for key, entry in entries.items()}
    nulls |= {k: config.path(s) for k, each in outside.items() for s in each if s in config._data}
    # A default that stands in for one of these nulls is reported, under the null's own path.
    paths |= {key: nulls[key] for key in ROPE_KEYS if key in nulls and key not in data}
    # A missing key is reported in the block that names the scaling.
    prefix = paths.get("rope_type", config.path("rope_parameters.rope_type"))
    prefix = prefix.removesuffix("type").removesuffix("rope_")
    block = Config(data, config._origin, prefix, defaults, paths, scope)
    block.ignore("rope_type")
    # Where to add a base that is missing. A new block could displace the family's scaling.
    is_outside = base_keys and not keyed
    home = config.path(base_keys[0] if is_outside else f"rope_parameters.{scope}rope_theta")
    log.homes[scope] = home
    return block


def written_block(block: Config, type_aliases: Mapping[str, str]) -> dict[str, Entry]:
    """The block's non-null entries, with its type in one spelling under `rope_type`."""
    entries = {k: Entry(v, block.path(k)) for k, v in block._data.items() if v is not None}
    types = {}
    for key in ("type", "rope_type"):
        if entries.pop(key, None):
            # Its value is recorded later, and only if this block's type is the one that is used.
            name = block._unlogged().string(key).lower()
            if log := block._origin.log:
                log.read.add(block.path(key))
            types[type_aliases.get(name) or _TYPE_SPELLINGS.get(name, name)] = block.path(key)
    if len(types) > 1 and next(iter(types)) == "default":
        del types["default"]  # The older key stayed when a scaling was added under the newer.
    if len(types) > 1:
        raise block.error(
            "type",
            f"is {show(block['type'])}, but rope_type beside it is {show(block['rope_type'])}. "
            "They are two spellings of one key: make them agree.",
        )
    if types:
        entries["rope_type"] = Entry(*types.popitem())
    return entries


def _without(rope_type: str) -> str:
    return f"{show(rope_type)} scaling would be used without it."


def _for_layer(
    block: Config, layer_type: str | None, scaled: bool, log: ReadLog
) -> tuple[Config, bool]:
    """The part of `block` that applies to a layer type, and whether the block is keyed."""
    layer_types = [key for key, value in block._data.items() if isinstance(value, dict)]
    if not layer_types:
        if scaled:
            return block, False
        # Another layer type is expected to read it. If none does, that is reported.
        log.must_read.update(
            (block.path(k), "no layer of this model takes a flat block. Key it by layer type.")
            for k in written_block(block, {}).keys() - {"rope_type"}
        )
        return Config({}, block._origin), False
    if layer_type is None:
        raise block.error(
            layer_types[0],
            "is a nested block, but this model has one set of rope parameters for all layers. "
            "Move its keys up a level.",
        )
    used = f"the block is keyed by layer type, and no layer has that type. One has {layer_type!r}."
    for key, value in block._data.items():
        if value is not None:
            log.must_read.setdefault(block.path(key), used)
    block.ignore(layer_type)
    return block.section(layer_type), True


def _yield_to(added: Mapping[str, Entry], saved: dict[str, Entry], log: ReadLog) -> None:
    """A model card's scaling takes the place of the saved one, unless part of that would stay."""
    scaling = [key for key in saved if key not in ROPE_KEYS and not key.startswith("mrope")]
    is_plain = "rope_type" not in saved or saved["rope_type"].value == "default"
    if "rope_type" not in added or not (is_plain or added.keys() >= set(scaling)):
        return
    for key in added.keys() & scaling:
        if not same((older := saved.pop(key)).value, added[key].value):
            log.findings[older.path] = (
                f"is {show(older.value)}, but {printable(added[key].path)} is "
                f"{show(added[key].value)}, which was used. transformers reads only one of the two "
                "blocks, so put all their keys in rope_parameters."
            )


def _merge(config: Config, entries: dict[str, Entry], newer: Mapping[str, Entry]) -> None:
    for key, entry in newer.items():
        if (older := entries.get(key)) and not same(older.value, entry.value):
            other = f"{printable(entry.path)} is {show(entry.value)}"
            problem = f"is {show(older.value)}, but {other}. Make them agree."
            Config({}, config._origin).refuse(older.path, problem)
        entries[key] = entry


def _refuse_stale_scale(
    config: Config, entries: Mapping[str, Entry], changes: Mapping[str, Entry]
) -> None:
    """A written `attention_factor` was worked out for one factor, and does not follow a new one."""
    merged = {key: entry.value for key, entry in {**entries, **changes}.items()}
    kept = entries.get("attention_factor") if "attention_factor" not in changes else None
    changed = [
        k for k in ("rope_type", "factor") if k in entries and not same(entries[k].value, merged[k])
    ]
    if kept and changed and merged.get("rope_type") in ("yarn", "longrope"):
        Config({}, config._origin).refuse(
            kept.path,
            f"is {show(kept.value)}, and would stay although {OVERRIDE} changes the {changed[0]}. "
            "Give attention_factor there too.",
        )


def _outside(config: Config, keys: Sequence[str]) -> Entry | None:
    for key in keys:
        if config._data.get(key) is not None:
            config.number(*keys)  # Refuses spellings that disagree.
            return Entry(config._data[key], config.path(key))
    return None


def _family_defaults(
    config: Config, layer_type: str | None, scaled: bool, base_keys: Sequence[str], has_block: bool
) -> dict[str, Any]:
    family = config._defaults
    spellings = {
        "rope_theta": base_keys,
        "partial_rotary_factor": FRACTION_KEYS,
        "mrope_section": ["mrope_section"],
        ORIGINAL_LENGTH: [ORIGINAL_LENGTH],
    }
    defaults = {name: family[k] for name, keys in spellings.items() for k in keys if k in family}
    # As in transformers, the family's block stands in for a missing block, not for missing keys.
    block = {} if has_block else family.get("rope_parameters") or {}
    if any(isinstance(value, dict) for value in block.values()):
        return defaults | (block.get(layer_type) or {})
    is_emptied = config._data.get("rope_parameters") is not None or config._data.get("rope_scaling")
    return defaults | (block if scaled and not is_emptied else {})
