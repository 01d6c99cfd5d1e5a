"""Measures what a plugin's vectors leave unproven."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ropecore.attention import AttentionSpec
from ropecore.errors import RopeError
from ropecore.model import Model
from ropecore.spec import RotarySpec
from ropecore_tools.kit import axial_checks
from ropecore_tools.kit.key_gaps import key_gaps
from ropecore_tools.kit.reads import asked_for
from ropecore_tools.kit.size_gaps import size_gaps
from ropecore_tools.kit.step import Step
from ropecore_tools.kit.subject import Rule
from ropecore_tools.kit.trials import Gap, Trial
from ropecore_tools.kit.variants import SCALINGS, edited, leaves, scaled
from ropecore_tools.kit.vectors import EVERYTHING

# How the oracle of a scaffold's samples begins.
STAND_IN = "stand-in"


def find_gaps(rule: Rule) -> list[Gap]:
    """The gaps of one set of hooks, but for those that its author has declared."""
    declared = {each.what for each in rule.unproven}
    if EVERYTHING in declared:
        return []
    return [gap for gap in _gaps(rule, declared) if gap.what not in declared]


def _gaps(rule: Rule, declared: set[str]) -> Iterator[Gap]:
    samples = [sample for sample in rule.samples if not sample.oracle.startswith(STAND_IN)]
    if not any(
        any(s.specs.values()) or any(r.out is not None for r in s.rotations) for s in samples
    ):
        kind = "hold only layers with no rotary" if samples else "are the scaffold's stand-ins"
        remedy = "Record the answers of the model's own code"
        remedy += "." if samples else f", and name it in the oracle, in place of {STAND_IN!r}."
        yield Gap(EVERYTHING, f"The samples {kind}, and prove nothing. {remedy}")
        return
    if not any(sample.specs for sample in samples):
        yield Gap(
            "format",
            "The samples hold a few rotated values at small positions, and not each layer's "
            "frequencies, axes, scale and softmax factor. Record them again.",
        )
    # A sample that fails as it is says nothing about a change. The other checks report it.
    with asked_for() as (modalities, inputs):
        trials = [trial for s in samples if (trial := Trial.run(s, s.config)).passes]
    if len(trials) < len(samples):
        yield Gap("failures", "Gaps are measured only once all the samples pass.")
        return
    yield from key_gaps(trials)
    yield from _spec_gaps(trials)
    yield from _attention_gaps(trials)
    yield from size_gaps(trials, is_axial := rule.claim.capability == "axial")
    if is_axial:
        yield from _axial_gaps(trials)
        yield from _input_gaps(inputs, [each for sample in samples for each in sample.calls])
    else:
        yield from _scaling_gaps(trials)
    if rule.claim.capability == "mrope" and "positions" not in declared:
        yield from _prompt_gaps(trials, sorted(modalities))
        yield from _input_gaps(inputs, [case.inputs for s in samples for case in s.cases])


def _specs(trial: Trial) -> list[RotarySpec]:
    return list(trial.model.specs.values()) if trial.model else []


def _spec_gaps(trials: list[Trial]) -> Iterator[Gap]:
    names: dict[str, bool] = {}
    for trial in trials:
        if model := trial.model:
            layers = [layer for layer, spec in trial.sample.specs.items() if spec]
            layers += [rotated.layer for rotated in trial.sample.rotations]
            compared = {name for layer in layers for name in model._names(layer)}
            for name in model.specs:
                names[name] = names.get(name, False) or name in compared
    for name in (name for name, is_compared in names.items() if not is_compared):
        remedy = "Add a config whose layers use it, or give it among the reference's `named`."
        yield Gap(name, f"No sample holds the spec {name!r}. {remedy}")
    scaling = [t.sample for t in trials if t.model and t.model._layout.query_scales]
    if scaling and not any(sample.query_scales for sample in scaling):
        yield Gap("query_scale", "No sample holds the query scale. Give the reference's.")
    yield from _section_gaps(trials)


def _attention_gaps(trials: list[Trial]) -> Iterator[Gap]:
    models = [(t.sample, t.model) for t in trials if t.model]
    said = [step for _, model in models for step in model._layout.attention.values()]
    held = [step for sample, _ in models for step in sample.steps.values()]
    compared = any(trial.steps for trial in trials)
    if silent := [sample.name for sample, model in models if not _describes_each_layer(model)]:
        problem = f"The plugin does not describe the attention of {silent[0]!r}."
        yield Gap("attention", f"{problem} Say it with ropecore.Attention, or give why none fits.")
    elif not compared and any(isinstance(step, AttentionSpec) for step in said):
        remedy = "Give the reference `attention=testing.measured_attention(...)`, and record again."
        yield Gap("attention", f"No sample holds the step before attention. {remedy}")
    elif not compared and any(isinstance(step, Step) for step in held):
        reason = next((step for step in said if isinstance(step, str)), "")
        yield Gap("attention", f"The plugin refuses each step that the samples hold: {reason}")


def _describes_each_layer(model: Model) -> bool:
    layout = model._layout
    layers = enumerate(layout.layers or [*layout.specs][:1])
    return all(index in layout.attention or name in layout.attention for index, name in layers)


def _section_gaps(trials: list[Trial]) -> Iterator[Gap]:
    def are_unequal(trial: Trial) -> bool:
        counts = [Counter(spec.axes).values() for spec in _specs(trial) if spec.num_axes > 1]
        return any(len(set(each)) == len(each) for each in counts)

    for trial in () if any(map(are_unequal, trials)) else trials:
        for path, value in leaves(trial.config):
            if path[-1] == "mrope_section" and isinstance(value, list) and len(value) > 1:
                rest = list(range(len(value) - 1, 0, -1))
                sections = [sum(value) - sum(rest), *rest]
                other = Trial.run(trial.sample, edited(trial.config, {path: sections}))
                if are_unequal(other):
                    problem = "Every sample has two equal sections, which could be swapped."
                    remedy = f"Add {trial.sample.name!r} with mrope_section = {sections}."
                    yield Gap("mrope_section", f"{problem} {remedy}", [other.config])
                    return


def _scaling_gaps(trials: list[Trial]) -> Iterator[Gap]:
    def is_scaled(trial: Trial) -> bool:
        types = {spec.scaling.rope_type for spec in _specs(trial) if spec.scaling}
        return bool(types - {"default"}) or any(s.depends_on_length for s in _specs(trial))

    first = trials[0]
    if not any(map(is_scaled, trials)):
        other = Trial.run(first.sample, scaled(first.config, SCALINGS["linear"]))
        if other.outcome is not None and other.outcome != first.outcome:
            remedy = f"Add {first.sample.name!r} with rope_scaling = {SCALINGS['linear']}."
            yield Gap("scaling", f"No sample has a scaling. {remedy}", [other.config])


def _prompt_gaps(trials: list[Trial], modalities: list[str]) -> Iterator[Gap]:
    found: set[str] = set()
    for trial in trials:
        for case in trial.sample.cases if trial.model else ():
            segments = trial.model.positions(**case.arguments()).segments  # type: ignore[union-attr]
            media = [segment for segment in segments if segment.modality != "text"]
            found |= {f"text after {s.modality}" for s in media if s.stop < len(case.input_ids)}
            grids = [g for value in case.inputs.values() for g in _grids(value)]
            found |= _shapes(grids)
            # Where a grid has no count of frames, each frame has a grid of its own.
            if [s.modality for s in media].count("video") > 1 and {*map(len, grids)} == {2}:
                found.add("several frames")
            # In a video of one row, the rows could be counted on any axis.
            for video in (segment for segment in media if segment.modality == "video"):
                block = case.positions[:, video.start : video.stop]
                if np.ptp(block[-2:], axis=1).all():
                    found.add("a video with more than one row and column")
    wanted = [f"text after {modality}" for modality in modalities]
    if modalities:
        wanted += ["a tall grid", "a wide grid", "several items"]
    if "video" in modalities:
        wanted += ["several frames", "a video with more than one row and column"]
    if missing := [each for each in wanted if each not in found]:
        yield Gap("prompts", f"No prompt holds {'; '.join(missing)}. Add those of grid_prompts.")


def _axial_gaps(trials: list[Trial]) -> Iterator[Gap]:
    calls = [inputs for trial in trials for inputs in trial.sample.calls]
    found = {shape for inputs in calls for shape in _shapes(_grids(inputs.get("grid_thw")))}
    missing: dict[str, list[list[int]]] = {}
    model, sample = trials[0].model, trials[0].sample
    for layer, inputs, _ in axial_checks.calls(model, sample) if model else ():
        for _, rows, columns in _grids(inputs.get("grid_thw"))[:1]:
            side = max(rows, columns)
            examples = [[[1, 2 * side, side]], [[1, side, 2 * side]], [[3, rows, columns]]]
            for grids in (*examples, [[1, rows, columns]] * 2):
                new = _shapes(grids) - found - missing.keys()
                if new and _takes(trials[0], layer, inputs | {"grid_thw": grids}):
                    missing |= dict.fromkeys(sorted(new), grids)
    for shape, grids in missing.items():
        yield Gap(shape, f"No call has {shape}, which the plugin takes. Add grid_thw = {grids}.")
    yield from _optional_gaps(trials[0], set(calls[0]).intersection(*calls) if calls else set())


def _optional_gaps(trial: Trial, always_given: set[str]) -> Iterator[Gap]:
    """An input that the plugin can do without has a default to prove."""
    calls = list(axial_checks.calls(trial.model, trial.sample)) if trial.model else []
    for name in sorted(always_given - {"grid_thw"}) if calls else ():
        if all(_takes(trial, layer, inputs | {name: None}) for layer, inputs, _ in calls):
            yield Gap(name, f"The input {name} is optional. Add a call without it.")


def _takes(trial: Trial, layer: int | str | None, inputs: dict[str, Any]) -> bool:
    try:
        return bool(trial.model and trial.model.axial_positions(**inputs, layer=layer))
    except RopeError:
        return False


def _input_gaps(asked: set[tuple[str, ...]], given: list[dict[str, Any]]) -> Iterator[Gap]:
    """An input needs two values, or one plugin that assumed its value would pass as well."""
    for names in sorted(asked):
        values = {repr([inputs[name] for name in names if name in inputs]) for inputs in given}
        if len(values) < 2:
            problem = "never given" if values == {"[]"} else "always the same"
            yield Gap(names[0], f"The input {names[0]} is {problem}. Add another value of it.")


def _grids(value: Any) -> list[list[int]]:
    rows = value if isinstance(value, list) else []
    return [row for row in rows if isinstance(row, list) and len(row) in (2, 3)]


def _shapes(grids: list[list[int]]) -> set[str]:
    tests = {
        "a tall grid": any(grid[-2] > grid[-1] for grid in grids),
        "a wide grid": any(grid[-2] < grid[-1] for grid in grids),
        "several frames": any(len(grid) == 3 and grid[0] > 1 for grid in grids),
        "several items": len(grids) > 1,
    }
    return {shape for shape, holds in tests.items() if holds}
