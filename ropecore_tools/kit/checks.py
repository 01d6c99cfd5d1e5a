"""The one list of checks, and its front ends: a function and pytest."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Literal

from ropecore.errors import RopeError, RopeWarning
from ropecore_tools.kit import (
    axial_checks,
    plugin_checks,
    position_checks,
    rotation_checks,
    transformers_check,
)
from ropecore_tools.kit.compare import Failure, Skip, about
from ropecore_tools.kit.gaps import find_gaps
from ropecore_tools.kit.subject import Subject, find_subject
from ropecore_tools.kit.vectors import Sample

Check = Callable[[Subject], None]


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. `detail` says why it failed or was skipped.

    The check "vectors" also has `gaps`, which say what the samples leave unproven and what to add,
    and `unproven`, which is what the author has declared to have no independent source.
    """

    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""
    gaps: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()


def _each_sample(check: Callable[[Sample], None]) -> Check:
    @wraps(check)
    def over_subject(subject: Subject) -> None:
        if not subject.samples:
            raise Skip("There are no samples.")
        for sample in subject.samples:
            with about(sample.name):
                check(sample)

    return over_subject


_FOR_ALL = (
    plugin_checks.capabilities,
    plugin_checks.vectors,
    plugin_checks.deterministic,
    _each_sample(plugin_checks.inputs_unchanged),
    _each_sample(plugin_checks.round_trip),
    _each_sample(plugin_checks.scaling),
    _each_sample(rotation_checks.rotations),
    _each_sample(rotation_checks.attention),
)
_FOR_MROPE = (
    _each_sample(position_checks.position_shapes),
    _each_sample(position_checks.positions),
    _each_sample(position_checks.chunks),
    _each_sample(position_checks.decoding),
    _each_sample(position_checks.batches),
    _each_sample(position_checks.damaged_prompts),
)
_FOR_AXIAL = (
    _each_sample(axial_checks.angles),
    _each_sample(axial_checks.repeated_calls),
    _each_sample(axial_checks.damaged_inputs),
)


def check_plugin(
    target: str,
    *,
    vectors: str | os.PathLike[str] | None = None,
    transformers: bool = False,
    strict: bool = False,
) -> list[CheckResult]:
    """Run the checks that apply to `target`: an architecture, a model type or a distribution.

    `vectors` is a file or folder to use in place of the plugin's own. `transformers` adds a
    comparison with the installed transformers. `strict` fails the check "vectors" if it has gaps.
    An unknown target raises `PluginError`.
    """
    subject = find_subject(target, vectors)
    return [_run(check, subject, strict) for check in _checks(subject, transformers)]


def conformance_tests(
    target: str,
    *,
    vectors: str | os.PathLike[str] | None = None,
    transformers: bool = False,
    strict: bool = False,
) -> Callable[..., None]:
    """`check_plugin` as a pytest test for each check: `test_kit = conformance_tests("name")`."""
    import pytest

    subject = find_subject(target, vectors)

    @pytest.mark.parametrize("check", _checks(subject, transformers), ids=lambda c: c.__name__)
    def test(check: Check) -> None:
        result = _run(check, subject, strict)
        if result.status == "failed":
            pytest.fail(result.detail, pytrace=False)
        if result.status == "skipped":
            pytest.skip(result.detail)
        if result.gaps:
            pytest.skip("\n".join(["The vectors leave gaps.", *result.gaps]))

    return test


def _checks(subject: Subject, transformers: bool) -> list[Check]:
    if not subject.serving:  # It only refuses, so it has nothing to rotate.
        return [plugin_checks.capabilities]
    return [
        *_FOR_ALL,
        *(_FOR_MROPE if subject.declares_mrope else ()),
        *(_FOR_AXIAL if subject.declares_axial else ()),
        *([transformers_check.transformers] if transformers else ()),
    ]


def _run(check: Check, subject: Subject, strict: bool) -> CheckResult:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RopeWarning)  # A plugin may warn of a sample's keys.
            check(subject)
            if check is plugin_checks.vectors:
                return _with_gaps(subject, strict)
    except Skip as reason:
        return CheckResult(check.__name__, "skipped", str(reason))
    except Failure as failure:
        return CheckResult(check.__name__, "failed", str(failure))
    except RopeError as error:
        return CheckResult(check.__name__, "failed", f"{type(error).__name__}: {error}")
    return CheckResult(check.__name__, "passed")


def _with_gaps(subject: Subject, strict: bool) -> CheckResult:
    rules = subject.rules
    gaps = tuple(f"{rule.claim.name}: {gap.problem}" for rule in rules for gap in find_gaps(rule))
    declared = tuple(f"{name}: {what}: {why}" for r in rules for name, what, why in r.unproven)
    if strict and gaps:
        return CheckResult("vectors", "failed", "\n".join(gaps), gaps, declared)
    return CheckResult("vectors", "passed", "", gaps, declared)
