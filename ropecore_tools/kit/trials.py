"""Runs a plugin on a sample's inputs with another config, to see whether the sample would tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ropecore.config.log import Read, ReadLog
from ropecore.errors import ConfigError, RopeError
from ropecore.model import Model
from ropecore_tools.kit import axial_checks, position_checks, rotation_checks
from ropecore_tools.kit.compare import Failure
from ropecore_tools.kit.step import described, expect_steps
from ropecore_tools.kit.variants import Json
from ropecore_tools.kit.vectors import Sample, load_as, logging_to


class Gap(NamedTuple):
    """Something that the vectors leave unproven."""

    what: str  # a config key, an input or a topic: the name under which an author declares it
    problem: str
    configs: Sequence[Json] = ()  # the answers to any one would close it
    may_not_exist: bool = False  # it is no gap if the model's own code takes none of those


@dataclass
class Trial:
    sample: Sample
    config: Json
    reads: list[Read]
    """Those of the typed getters, in all hooks."""
    model: Model | None
    outcome: Any
    """All that the plugin answered, or None if it refused the config."""

    @classmethod
    def run(cls, sample: Sample, config: Json, defaults: dict[str, Any] | None = None) -> Self:
        """`defaults` stand in for the plugin's own."""
        model: Model | None = None
        outcome: Any = None
        log = ReadLog(stand_ins=defaults or {})
        try:
            with np.errstate(all="ignore" if defaults else None):  # A wrong default may be zero.
                model = logging_to(log, load_as(sample.architecture, config, log=log))
                outcome = _layout(model, sample), _placed(model, sample)
        except ConfigError:
            pass
        except RopeError as error:
            outcome = model and (_layout(model, sample), type(error))
        reads = [read for read in log.reads if read.getter not in ("item", "get")]
        return cls(sample, config, reads, model, outcome)

    @property
    def refuses_inputs(self) -> bool:
        return self.outcome is not None and isinstance(self.outcome[1], type)

    @property
    def steps(self) -> int:
        """How many kinds of the sample's layers get a step before attention."""
        found = described(self.model, self.sample.steps) if self.model else ()
        return sum(got is not None for _, got, _ in found)

    @property
    def passes(self) -> bool:
        """Whether the answers are still those that the sample holds."""
        if (model := self.model) is None or self.outcome is None:
            return False
        try:
            rotation_checks.expect_layout(model, self.sample)
            expect_steps(model, self.sample.steps)
            for case in self.sample.cases:
                position_checks.expect_case(model, case)
            for call in axial_checks.calls(model, self.sample):
                axial_checks.expect_angles(model, *call)
        except (Failure, RopeError):
            return False
        return True


def _layout(model: Model, sample: Sample) -> object:
    """Where a sample holds no steps, one gap says so, and their keys need none of their own."""
    steps = model._layout.attention.items() if sample.steps else ()
    refused_alike = {place: "" if isinstance(step, str) else step for place, step in steps}
    return replace(model._layout, attention=refused_alike)


def _placed(model: Model, sample: Sample) -> list[Any]:
    found = [model.positions(**case.arguments()) for case in sample.cases]
    found += [model.positions(**position_checks.untyped(case)) for case in sample.cases]
    try:
        calls = list(axial_checks.calls(model, sample))
    except Failure:  # Another number of layers.
        calls = [(0, inputs, None) for inputs in sample.calls[:2]]  # type: ignore[misc]
    if not model.specs:  # A key has turned the rotation off. That is an answer, not a refusal.
        calls = []
    found += [model.axial_positions(**inputs, layer=layer) for layer, inputs, _ in calls]
    return [each.slice(0, len(each) + 2).numpy().tobytes() for each in found]
