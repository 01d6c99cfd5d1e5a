"""After a plugin has read a config: refuses each key that states a rotation, and had no effect."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ropecore.config import statements, watch
from ropecore.config.log import OVERRIDE, ReadLog, unwaived
from ropecore.config.rope_block import (
    BLOCK_KEYS,
    ORIGINAL_LENGTH,
    ROPE_KEYS,
    Entry,
    written_block,
)
from ropecore.config.shape import TEXT_SECTIONS
from ropecore.config.statements import Statement
from ropecore.config.values import same
from ropecore.config.view import Config, printable
from ropecore.config.watch import Unread, names_rope, sections, unread_keys, words
from ropecore.errors import show
from ropecore.limits import MAX_UNREAD_KEYS
from ropecore.spec import RotarySpec

_MOST_REFUSALS = 20
_OUTSIDE_KEYS = (*BLOCK_KEYS, *ROPE_KEYS, ORIGINAL_LENGTH)
# About one wrong letter. A looser match would offer a key of another meaning.
_LIKENESS = 0.85
# Words of keys that say how a runtime computes the rotation, and not what it computes.
_HOW = {"fuse", "fused", "fusion", "cache", "dtype", "precision", "fp", "kernel", "dropout"}
# Other names for the maximum position. They matter where a scaling starts from that.
_LENGTH = re.compile(
    "(model_)?(max_)?(seq|sequence|context|model)_len(gth)?|model_max_length|n_ctx|max_positions?"
)
# No rope word is in their names, but a default in their place changes the frequencies.
_SIZE_KEYS = ("max_position_embeddings", "head_dim", "hidden_size", "num_attention_heads")
# Pictures are scaled and have dimensions too, so these count only in a model of text alone.
_VAGUE = ("scale_factor", "dims")
_STYLE_OF = re.compile(r"(?:is|use)_(\w+?)(?:_style)?|(\w+)_style")


@dataclass(frozen=True)
class Reading:
    """A config that a plugin has read, and the specs of the layers that rotate."""

    config: Config
    log: ReadLog
    specs: Sequence[RotarySpec]
    scaling_keys: Mapping[str, Sequence[str]]
    pairs_adjacent: Callable[[str], bool] = lambda name: False
    """Whether this is the name of a model that pairs adjacent channels."""


def review(reading: Reading) -> None:
    """Add to the log's refusals."""
    found = {
        **dict(_beside_the_text(reading)),
        **dict(_fallbacks(reading)),
        **dict(_nulls(reading)),
    }
    unread = ((path, problem) for path, problem in _unread(reading) if path not in found)
    waived = reading.config._origin.ignore or ()
    left = _MOST_REFUSALS
    for path, problem in itertools.chain(found.items(), unread):
        if problem and left:
            reading.log.refusals.setdefault(path, problem)
            left -= len(unwaived({path: problem}, waived))
        if not left:
            break


def expect_text_read(config: Config, log: ReadLog) -> None:
    """A wrapper that is loaded as another family must not get that family's defaults unnoticed."""
    keys = {path: key for path, key, _ in sections(config._data)}
    texts = [path for path, key in keys.items() if key in TEXT_SECTIONS and path not in log.ignored]
    # A plugin that reads any section knows the nesting, and may serve another stack of layers.
    inside = tuple(f"{path}." for path in keys if not path.startswith(BLOCK_KEYS))
    if texts and config._origin.part is None and not any(p.startswith(inside) for p in log.read):
        log.ignored.add(texts[0])  # One refusal stands for all its keys.
        used = f"{config.architecture} would be read without it"
        config.refuse(
            texts[0], f"would be ignored: {used}. If it is the language model, load that section."
        )


def _beside_the_text(reading: Reading) -> Iterator[tuple[str, str]]:
    """People add a scaling at the top of a file, where a wrapped language model never sees it."""
    log = reading.log
    for outer, inner in _wrappers(reading):
        inside = _rope_values(inner)
        block = next((name for name in BLOCK_KEYS if inner._data.get(name)), BLOCK_KEYS[1])
        spoken_for = [key for key in (*ROPE_KEYS, *BLOCK_KEYS) if outer.path(key) in log.read]
        outside = _rope_values(outer, *spoken_for)
        for key, (value, path) in outside.items():
            home = inner.path(key if key in ROPE_KEYS else f"{block}.{key}")
            used, home = inside.get(key, ("default" if key == "rope_type" else None, home))
            problem = (
                f"is {show(value)}, but the model reads its rope keys from {inner._prefix[:-1]}. "
                f"Move it to {printable(home)}."
            )
            yield path, "" if same(value, used) else problem


def _wrappers(reading: Reading) -> list[tuple[Config, Config]]:
    return list(reading.log.nested.values()) if reading.config._origin.part is None else []


def _rope_values(config: Config, *skipped: str) -> dict[str, Entry]:
    config = config._unlogged().with_values(**dict.fromkeys(skipped))
    found = {key: Entry(config._data.get(key), config.path(key)) for key in ROPE_KEYS}
    for name in BLOCK_KEYS:
        found |= written_block(config.section(name), {})
    return {key: entry for key, entry in found.items() if entry.value is not None}


def _fallbacks(reading: Reading) -> Iterator[tuple[str, str]]:
    for path, (value, taken) in reading.log.fallbacks.items():
        if not any(same(value, each) for each in taken):
            used = f"each layer type's block has its own, {show(taken)}"
            yield path, f"is {show(value)}, and would be ignored: {used}. Change it there."


def _nulls(reading: Reading) -> Iterator[tuple[str, str]]:
    """A model's code may take a null flag for false, and a null fraction for the whole head."""
    for path, used in reading.log.nulls.items() if reading.specs else ():
        is_number = isinstance(used, int | float) and used not in (0, 1)
        if used is True or (is_number and names_rope(path.rpartition(".")[2])):
            used = f"the default, {_json(used)}, would be used, which the model's code may not do"
            yield path, f"is null, so {used}. Write the value."


def _unread(reading: Reading) -> Iterator[tuple[str, str]]:
    log, config = reading.log, reading.config
    for path, used in log.must_read.items():
        if path not in log.read:
            key = path.rpartition(".")[2].removeprefix(f"{OVERRIDE}'s ")
            entry = Unread(path.removesuffix(key), key, {key: log.written.get(path)}, True)
            if problem := _in_block(reading, entry, used):
                yield path, problem
    beside = tuple(outer.path(f"{name}.") for outer, _ in _wrappers(reading) for name in BLOCK_KEYS)
    for count, entry in enumerate(unread_keys(config._data, log, config._origin.part)):
        if count == MAX_UNREAD_KEYS:
            raise config.error(entry.path, f"lies past the limit of {count:,} unread keys.")
        if entry.prefix.startswith(beside):
            continue
        if problem := _unread_block(reading, entry) if entry.in_block else _outside(reading, entry):
            yield entry.path, problem


def _in_block(reading: Reading, entry: Unread, used: str) -> str | None:
    asked = reading.log.asked
    if entry.key.startswith("mrope") and "mrope_section" not in asked:
        return (
            "would be ignored: this model declares no M-RoPE, so one position axis would be used."
        )
    is_ours = entry.key in _OUTSIDE_KEYS or any(
        entry.key in k for k in reading.scaling_keys.values()
    )
    if (entry.key in ROPE_KEYS or not is_ours) and (said := _statements(reading, entry)):
        return _contradiction(entry, said)
    meant = None if is_ours else _mistyped(entry.key, [*asked, "rope_type", "type"])
    return f"would be ignored: {used}" + (f" Did you mean {meant!r}?" if meant else "")


def _unread_block(reading: Reading, entry: Unread) -> str | None:
    """A plugin that computes its own frequencies must not lose a scaling that a user added."""
    named = Unread(entry.prefix, "rope_type", {"rope_type": entry.value})
    if said := _statements(reading, named if entry.key == "type" else entry):
        return _contradiction(entry, said)
    return "would be ignored: this model's frequencies do not come from that block."


def _outside(reading: Reading, entry: Unread) -> str | None:
    key, value, log = entry.key, entry.value, reading.log
    if (key, value) == ("rope_type", "default"):  # Some tools leave it beside the block.
        return None
    if key in _VAGUE and not _is_text_alone(reading, entry):
        return None
    if _is_stray(reading, entry):
        blocks = {name: entry.section.get(name) for name in BLOCK_KEYS}
        if any(isinstance(b, dict) and same(b.get(key), value) for b in blocks.values()):
            return None
        block = next((name for name in BLOCK_KEYS if blocks[name]), "rope_scaling")
        home = printable(_home(reading) + block)
        return f"would be ignored: it is read only inside {home}. Move it there."
    if said := _statements(reading, entry):
        return _contradiction(entry, said)
    # Runtimes name the adjacent pairing after a model that has it.
    style = _STYLE_OF.fullmatch("_".join(words(key))) if isinstance(value, int) else None
    if style and reading.pairs_adjacent((style[1] or style[2]).replace("_", "")):
        return _contradiction_as("interleaved", reading, entry)
    is_length = _LENGTH.fullmatch(key) and entry.prefix + "max_position_embeddings" in log.assumed
    if is_length and not any(path.endswith(ORIGINAL_LENGTH) for path in log.written):
        return _contradiction_as(ORIGINAL_LENGTH, reading, entry)
    if key == "head_dim" and "per_layer_config." in entry.prefix:
        return _contradiction_as("head_size", reading, entry)
    missed = [k for k in _SIZE_KEYS if entry.prefix + k in log.read and k not in entry.section]
    known = [*_OUTSIDE_KEYS, *(missed if type(value) in (int, float) else ())]
    meant = _mistyped(key, known) if entry.prefix in ("", *log.sections) else None
    if meant := meant or ("rope_scaling" if watch.is_scaling_block(value) else None):
        return f"would be ignored: no such key is read. Did you mean {meant!r}?"
    bears = names_rope(key) or statements.is_known(key) or watch.is_extension(value)
    if reading.specs and bears and not _is_idle(key, value):
        used = f"{reading.config.architecture} would be read without it"
        return f"is {_json(value)}, and would be ignored: {used}. It may bear on the rotation."
    return None


def _is_text_alone(reading: Reading, entry: Unread) -> bool:
    others = (key for key in entry.section if key.endswith(("_config", "_size")))
    return reading.config._origin.part is None and not any(map(watch.names_another_part, others))


def _is_stray(reading: Reading, entry: Unread) -> bool:
    """Whether a block left this key behind when it was pasted without its braces."""
    if entry.key in ("type", "rope_type"):
        name = str(entry.value).lower()
        in_use = name in (spec.scaling.rope_type for spec in reading.specs if spec.scaling)
        return name in reading.scaling_keys and name != "default" and not in_use
    types = [name for name, keys in reading.scaling_keys.items() if entry.key in keys]
    if entry.key in ("alpha", "truncate"):  # Plain words, which only mean this beside a scaling.
        return any(spec.scaling and spec.scaling.rope_type in types for spec in reading.specs)
    return entry.key == "mrope_section" or (bool(types) and entry.key != ORIGINAL_LENGTH)


def _is_idle(key: str, value: Any) -> bool:
    parts = words(key)
    is_option = parts[0] in ("use", "enable") and not {"rope", "rotary"} & set(parts)
    is_off = value in ([], {}, "") or (value is False and is_option)
    return is_off or not _HOW.isdisjoint(parts) or (parts[-1] == "dim" and "nope" in parts)


def _mistyped(key: str, known: Sequence[str]) -> str | None:
    # "local_rope_theta" and "scale" are other keys, and no mistypings of rope_theta and mscale.
    own = set(words(key))
    others = {k.replace("_", ""): k for k in known if not (k.endswith(key) or own > set(words(k)))}
    near = difflib.get_close_matches("".join(words(key)), others, 1, _LIKENESS)
    return others[near[0]] if near else None


def _statements(reading: Reading, entry: Unread) -> list[tuple[Statement, RotarySpec]]:
    specs = reading.specs if statements.is_known(entry.key) else ()
    said = ((statements.statement(entry.key, entry.value, spec), spec) for spec in specs)
    return [(each, spec) for each, spec in said if each]


def _contradiction(entry: Unread, said: Sequence[tuple[Statement, RotarySpec]]) -> str | None:
    for each, spec in said:
        if not each.holds_for(spec):
            used = each.fact.of(spec)
            used = "its own" if used is None else _json(used)
            return (
                f"is {_json(entry.value)}, which sets {each.fact.name} to {_json(each.value)}, but "
                f"the model does not read it, and has {used}. If it is meant, use the model's key."
            )
    return None


def _contradiction_as(key: str, reading: Reading, entry: Unread) -> str | None:
    """For an entry that means what the known `key` does."""
    named = Unread(entry.prefix, key, {key: entry.value})
    return _contradiction(entry, _statements(reading, named))


def _home(reading: Reading) -> str:
    """The prefix of the section that holds the model's rope keys."""
    return next(iter(reading.log.blocks), "")


def _json(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else show(value)
