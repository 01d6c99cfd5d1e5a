"""Finds the config keys and defaults that could be wrong without any sample noticing."""

import itertools
from collections.abc import Iterator
from typing import Any

from ropecore.config.log import Read
from ropecore.config.rope_block import ROPE_KEYS
from ropecore.errors import show
from ropecore_tools.kit.trials import Gap, Trial
from ropecore_tools.kit.variants import NAMING_KEYS, Json, bare, edited, leaves, without

# The core reads these for every plugin alike, and its own tests prove them.
_SCALING_KEYS = {
    *("factor", "attention_factor", "alpha", "beta_fast", "beta_slow", "truncate", "mscale"),
    *("low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
    *("short_factor", "long_factor", "short_mscale", "long_mscale"),
}
# A key is tried with other values in this many samples, before it counts as having no effect.
_TRIED_SAMPLES = 3


def key_gaps(trials: list[Trial]) -> Iterator[Gap]:
    """`trials` are the samples as they are, and all pass."""
    uses: dict[str, dict[int, tuple[Trial, Read]]] = {}
    for trial in trials:
        for read in sorted(trial.reads, key=lambda read: not read.is_written):
            # The plugin of a wrapped language model has vectors of its own.
            if read.architecture == trial.sample.architecture and read.keys[0] not in NAMING_KEYS:
                uses.setdefault(read.keys[0], {}).setdefault(id(trial), (trial, read))
    fewer_keys = [Trial.run(trials[0].sample, bare(trials[0].config))]
    noticed: set[str] = set()
    for key, used in uses.items():
        if key in _SCALING_KEYS:
            continue
        written = [(trial, read) for trial, read in used.values() if read.is_written]
        for trial, read in written:
            spellings = {*read.keys, read.path.rpartition(".")[2]}
            ignoring = Trial.run(trial.sample, without(trial.config, spellings))
            is_caught = not ignoring.passes or ignoring.steps < trial.steps
            if ignoring.outcome != trial.outcome and is_caught:
                noticed.add(key)
                fewer_keys.append(ignoring)
                break
        else:
            yield from _ignored(key, [*written, *(u for u in used.values() if u not in written)])
    yield from _unused_defaults(trials, fewer_keys, noticed)


def _ignored(key: str, uses: list[tuple[Trial, Read]]) -> Iterator[Gap]:
    """The gap for a key that no sample notices, unless no value of it changes any answer."""
    found: dict[str, Json] = {}
    for trial, read in uses[:_TRIED_SAMPLES]:
        path = _path_to_write(trial.config, read)
        for value in _other_values(read, trial):
            other = Trial.run(trial.sample, edited(trial.config, {path: value}))
            if other.outcome is not None and _differs(key, other, trial):
                found[f"{trial.sample.name!r} with {'.'.join(path)} = {show(value)}"] = other.config
    if found:
        problem = f"No sample notices if {key} is ignored. Add {next(iter(found))}."
        yield Gap(key, problem, list(found.values()))


def _differs(key: str, one: Trial, other: Trial) -> bool:
    if key != "mscale_all_dim":
        return bool(one.outcome != other.outcome)
    # Its part in the scale is the core's. Whether it reaches the softmax is the plugin's.
    factors = [[s.softmax_factor for s in t.model.specs.values()] for t in (one, other) if t.model]
    return factors[0] != factors[-1]


def _unused_defaults(
    trials: list[Trial], fewer_keys: list[Trial], noticed: set[str]
) -> Iterator[Gap]:
    proven: set[str] = set()
    gaps: dict[str, Gap] = {}
    tried: dict[str, int] = {}
    for trial in [*trials, *fewer_keys]:
        is_sample = trial.config is trial.sample.config
        reads = {read.default: read for read in trial.reads if trial.outcome is not None}
        for name, read in reads.items():
            if name is None or name in proven or read.keys[0] in NAMING_KEYS:
                continue
            tried[name] = tried.get(name, 0) + (not is_sample)
            if not is_sample and tried[name] > _TRIED_SAMPLES:
                continue
            for value in _other_values(read, trial)[:2]:
                other = Trial.run(trial.sample, trial.config, {name: value})
                # Where the sample's prompts fit neither value, the errors are alike.
                is_needed = trial.refuses_inputs and read.keys[0] in noticed
                if other.outcome == trial.outcome and not is_needed:
                    continue
                if is_sample and (not other.passes or other.steps < trial.steps):
                    proven.add(name)
                    break
                # A switch whose other value is refused has no wrong default that loads.
                if other.outcome is not None or read.getter != "flag":
                    new = _default_gap(name, read, trial, is_sample)
                    old = gaps.setdefault(name, new._replace(configs=()))
                    gaps[name] = old._replace(configs=[*old.configs, *new.configs])
    yield from (gap for name, gap in gaps.items() if name not in proven)


def _default_gap(name: str, read: Read, trial: Trial, is_sample: bool) -> Gap:
    problem = f"No sample notices if the default of {name}, {show(read.value)}, is wrong."
    if is_sample:
        remedy = f"{trial.sample.name!r} relies on it, but does not record what it changes."
        return Gap(read.keys[0], f"{problem} {remedy}")
    removed = dict(leaves(trial.sample.config)).keys() - dict(leaves(trial.config)).keys()
    keys = " and ".join(sorted({path[-1] for path in removed})) if len(removed) < 4 else "its keys"
    return Gap(read.keys[0], f"{problem} Add {trial.sample.name!r} without {keys}.", [trial.config])


def _path_to_write(config: Json, read: Read) -> tuple[str, ...]:
    """Where the read looked. A config with no rope block keeps its base outside of one."""
    *parents, key = read.path.split(".")
    blocks = {path[:-1] for path, _ in leaves(config)}
    if parents[-1:] == ["rope_parameters"] and key in ROPE_KEYS and tuple(parents) not in blocks:
        parents.pop()
    return (*parents, key)


def _other_values(read: Read, trial: Trial) -> list[Any]:
    """Values that a real config could have in place of the one that was read."""
    value, model = read.value, trial.model
    layers = len(model.layers or ()) if model else 0
    names = list(model._layout.specs) if model else []

    def per_layer(*entries: Any) -> list[Any]:
        return list(itertools.islice(itertools.cycle(entries), layers))

    if read.getter == "flag":
        return [True, False] if value is None else [not value]
    if read.getter == "integer":
        if read.keys[0].endswith(("_id", "_index")):
            return [(value or 0) + 17]
        others = [8, 3, 32] if value is None else [value + 1, 2 * value, value // 2, 3]
        return [each for each in others if each != value]
    if read.getter == "number":
        if value is None:
            return [0.5, 777.0]
        # Config classes may insist on a small count being written as one.
        return [int(value) + 1, value / 2] if 1 < value == int(value) < 100 else [value / 2, 0.25]
    if read.getter == "string":
        return [] if value is None else [f"not {value}"]
    shifted = [[*value[1:], value[0]], list(value[:-1])] if value else []
    if read.getter == "strings":
        return [*shifted, *(per_layer(*each) for each in (names, names[::-1]) if len(names) > 1)]
    if read.getter == "numbers":
        return [*([[2 * each for each in value]] if value else []), per_layer(300.0, 700.0)]
    moved = [[value[0] + 2, *value[1:-1], value[-1] - 2]] if value and len(value) > 1 else []
    return [*moved, *shifted, per_layer(1, 0), [1]]
