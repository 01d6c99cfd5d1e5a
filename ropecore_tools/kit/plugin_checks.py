"""Checks of what a plugin declares, and that its hooks are pure functions."""

import copy
import json
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ropecore.compare import differences
from ropecore.errors import ConfigError, show
from ropecore.loading import load
from ropecore.model import Model
from ropecore.plugin_system import resolver
from ropecore.spec import RotarySpec
from ropecore_tools.kit.compare import Failure, about, expect_number, expect_positions
from ropecore_tools.kit.subject import Subject
from ropecore_tools.kit.vectors import EVERYTHING, Sample, load_as

# Odd values, so that no sample has them already.
_YARN = {"rope_type": "yarn", "factor": 3.7, "original_max_position_embeddings": 1234}


def capabilities(subject: Subject) -> None:
    """Every name imports, and its entry-point group matches its hooks."""
    for claim in subject.claims:
        with about(claim.name):
            plugin = resolver.plugin_for(claim.name)
            has_hook = plugin and (plugin.has_positions or plugin.has_axial_positions)
            if plugin and has_hook and claim.capability == "rope":
                group = "mrope" if plugin.has_positions else "axial"
                raise Failure(
                    f"the plugin has {group}_input_positions, but stands in the group "
                    f"ropecore.rope, so that hook is never called. Move it to ropecore.{group}."
                )
            if claim.capability == "unsupported":
                try:
                    load({}, architecture=claim.name)
                except ConfigError:
                    continue
                raise Failure("stands in ropecore.unsupported, but rope_config does not refuse.")


def vectors(subject: Subject) -> None:
    """The plugin carries vectors, and they exercise each of its hooks."""
    served = {claim.name for claim in subject.serving}
    for sample in subject.samples:
        if subject.whole_plugin and sample.architecture not in served:
            raise Failure(
                f"{sample.name} is a sample of {sample.architecture}, which this plugin does not "
                "serve. Is an entry point missing, or overridden?"
            )
    for claim, samples, unproven in subject.rules:
        declared = {each.what for each in unproven}
        if EVERYTHING in declared:
            continue
        rotated = [r for sample in samples for r in sample.rotations]
        if not any(s.specs for s in samples) and not any(
            r.out is None or r.positions.any() for r in rotated
        ):
            raise Failure(
                f"no vector holds a rotation for {claim.name} ({claim.target}). Record some from "
                "the model's reference code, in the package's vectors folder: see "
                "help(ropecore.testing.record)."
            )
        has_prompts = any(sample.cases for sample in samples) or "positions" in declared
        if claim.capability == "mrope" and not has_prompts:
            raise Failure(f"no vector holds a prompt for {claim.name} ({claim.target}).")
    cases = [case for sample in subject.samples for case in sample.cases]
    moved = (case.positions != np.arange(len(case.input_ids)) for case in cases)
    if subject.whole_plugin and cases and not any(each.any() for each in moved):
        raise Failure("every prompt in the vectors is plain text. Add one with an image or video.")


def round_trip(sample: Sample) -> None:
    """A config gives equal, frozen specs after JSON, in any key order, and after pickling."""
    model = sample.load()
    rewritten = json.loads(json.dumps(sample.config), object_pairs_hook=lambda p: dict(p[::-1]))
    again = load_as(sample.architecture, rewritten)
    _expect_same_layout(again, model, "with the config's keys reversed")
    for name, spec in model.specs.items():
        if type(spec) is not RotarySpec:
            raise Failure(
                f"the spec {name!r} is a {type(spec).__name__}; kernels know no subclass."
            )
    _expect_same_layout(pickle.loads(pickle.dumps(model)), model, "after pickling")


def scaling(sample: Sample) -> None:
    """A scaling that a user adds changes the specs, or is refused."""
    plain = sample.load()
    try:
        scaled = sample.load(rope_scaling=_YARN)
    except ConfigError:
        return
    if plain.specs and scaled.specs == plain.specs and scaled._log.refusals == plain._log.refusals:
        raise Failure(f"rope_scaling={_YARN} changes no spec, and nothing says so.")


def deterministic(subject: Subject) -> None:
    """A hook's answer does not depend on the calls before it."""
    first = [(sample, sample.load()) for sample in subject.samples]
    calls = [(sample, model, case) for sample, model in first for case in sample.cases]
    answers = []
    for _, model, case in calls:
        positions = model.positions(**case.arguments())
        answers.append((positions.ids.clone(), positions.delta))
        positions.ids.add_(1)  # Shows up a plugin that hands out an array of its own again.
    for sample, model in reversed(first):
        with about(sample.name):
            _expect_same_layout(sample.load(), model, "on a second load")
    for (sample, model, case), (ids, delta) in reversed([*zip(calls, answers, strict=True)]):
        with about(f"{sample.name}, case {case.name}, second call"):
            positions = model.positions(**case.arguments())
            expect_positions(positions.ids, ids, "the first call gave")
            expect_number("delta", positions.delta, delta, "the first call gave")


def inputs_unchanged(sample: Sample) -> None:
    """Hooks leave the config and the processor's outputs alone, as lists, arrays or tensors."""
    model = sample.load()
    if json.dumps(model._config._data) != json.dumps(sample.config):
        raise Failure("rope_config changed the config.")
    forms: dict[str, Callable[[Any], Any]] = {
        "list": copy.deepcopy,
        "array": np.array,
        "tensor": lambda value: torch.from_numpy(np.array(value)),
    }
    for case in sample.cases:
        before = case.arguments()
        for form, convert in forms.items():
            with about(f"case {case.name}, given as {form}s"):
                given = {k: convert(v) if _is_array(v) else v for k, v in case.arguments().items()}
                model.positions(**given)
                for name, value in given.items():
                    if (after := value.tolist() if hasattr(value, "tolist") else value) != (
                        before[name]
                    ):
                        raise Failure(f"{name} was {show(before[name])}, and is now {show(after)}.")


def _is_array(value: Any) -> bool:
    try:
        return isinstance(value, list) and np.array(value).dtype.kind in "bif"
    except ValueError:
        return False


def _expect_same_layout(got: Model, want: Model, when: str) -> None:
    for name in sorted(got.specs.keys() | want.specs.keys()):
        for each in differences(got.specs.get(name), want.specs.get(name), 0):
            raise Failure(f"{when}, {each} before, in the spec {name!r}.")
    for name in ("layers", "context_length"):
        if (mine := getattr(got, name)) != (theirs := getattr(want, name)):
            raise Failure(f"{when}, {name} is {show(mine)}, but it was {show(theirs)}.")
