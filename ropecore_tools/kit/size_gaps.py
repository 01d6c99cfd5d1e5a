"""Finds the rules for a head's size that no sample proves, since their keys must agree."""

from collections.abc import Iterator
from typing import Any

from ropecore_tools.kit.trials import Gap, Trial
from ropecore_tools.kit.variants import (
    HEADS,
    HIDDEN,
    Json,
    KeyPath,
    edited,
    leaves,
    section_at,
    text_section,
)

_FRACTION = "partial_rotary_factor"
_USUAL_HEADS = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128)


def size_gaps(trials: list[Trial], is_axial: bool) -> Iterator[Gap]:
    """Each candidate keeps the number of rotated pairs, for a model that follows the key or not."""
    first = trials[0]
    path = _sizes_path(first, is_axial)
    text = section_at(first.config, path)
    # A tower's section often holds the language model's width too.
    asked = {key for read in first.reads for key in read.keys} if is_axial else text
    counts = [key for key, value in text.items() if type(value) is int and key in asked]
    hidden = next((key for key in counts if HIDDEN.search(key)), None)
    all_heads = sorted(filter(HEADS.search, counts), key=lambda key: key != "num_attention_heads")
    if not (hidden and all_heads and first.model and first.model.specs):
        return
    heads, size = all_heads[0], next(iter(first.model.specs.values())).head_dim
    sections = [section_at(trial.config, _sizes_path(trial, is_axial)) for trial in trials]

    def gap(what: str, problem: str, *edits: Json) -> Iterator[Gap]:
        configs = [edited(first.config, {(*path, k): v for k, v in e.items()}) for e in edits]
        for edit, config in zip(edits, configs, strict=True):
            if Trial.run(first.sample, config).outcome is not None:
                remedy = f"Add {first.sample.name!r} with {edit}."
                yield Gap(what, f"No sample has {problem}. {remedy}", configs, may_not_exist=True)
                return

    wider = {hidden: 2 * text[hidden]}
    if not any(_has_own_size(section, hidden, heads) for section in sections):
        problem = f"a head_dim other than {hidden} / {heads}"
        yield from gap("head_dim", problem, wider | {"head_dim": size}, {"head_dim": 2 * size})
    fractions = (v for each in sections for path, v in leaves(each) if path[-1] == _FRACTION)
    if first.model.supports_mrope and all(value in (1, None) for value in fractions):
        wider |= {"head_dim": 2 * size} if "head_dim" in text else {}
        yield from gap(_FRACTION, f"a {_FRACTION}", wider | {_FRACTION: 0.5}, {_FRACTION: 0.5})
    # Where both are left out, a sample proves only their ratio.
    if not any(hidden in each and not each.keys() & {heads, "head_dim"} for each in sections):
        removed: Json = dict.fromkeys([*all_heads, "head_dim"])
        trial = Trial.run(first.sample, edited(first.config, {(*path, k): None for k in removed}))
        for read in trial.reads:
            if read.default and heads in read.keys:
                problem = f"{hidden} without {heads}, to prove the default of {read.value}"
                # If the plugin's default is wrong, the reference may accept only the right one.
                widths = (size * count for count in dict.fromkeys([read.value, *_USUAL_HEADS]))
                yield from gap(heads, problem, *(removed | {hidden: width} for width in widths))
                return


def _sizes_path(trial: Trial, is_axial: bool) -> KeyPath:
    if not is_axial:
        return text_section(trial.config)
    paths = (read.path.split(".") for read in trial.reads if HEADS.search(read.keys[0]))
    return tuple(next(paths, [])[:-1])


def _has_own_size(section: dict[str, Any], hidden: str, heads: str) -> bool:
    size, count, width = (section.get(key) for key in ("head_dim", heads, hidden))
    return bool(size and count and width and size * count != width)
