"""The optional check: a plugin against the installed transformers' own code."""

from __future__ import annotations

import importlib.util

import torch

from ropecore_tools.kit.compare import Failure, Skip, about, expect_positions, expect_rotation
from ropecore_tools.kit.rotation_checks import distinct_layers, probe
from ropecore_tools.kit.subject import Subject
from ropecore_tools.kit.vectors import Sample

# Earlier releases place video frames differently, and disagree with each other.
_OLDEST = "5.27"
_SOURCE = "transformers has"


def transformers(subject: Subject) -> None:
    """Rotations and positions agree with the installed transformers."""
    if importlib.util.find_spec("transformers") is None:
        raise Skip("transformers is not installed.")
    from packaging.version import Version
    from transformers import __version__ as version

    if Version(version) < Version(_OLDEST):
        raise Skip(f"transformers is {version}, and the comparison needs {_OLDEST} or later.")
    compared = 0
    reasons: list[str] = []
    for sample in subject.samples:
        with about(sample.name):
            compared += _compare_rotations(sample, reasons) + _compare_positions(sample)
    if not compared:
        raise Skip(f"transformers {version} has no reference for it. {' '.join(reasons[:1])}")


def _compare_rotations(sample: Sample, reasons: list[str]) -> int:
    from ropecore_tools.kit.transformers_rotary import Driver, NoReference

    model, compared = sample.load(), 0
    try:
        driver = Driver(sample.config)
    except NoReference as reason:
        reasons.append(str(reason))
        return 0
    layers = [layer for layer, _ in distinct_layers(model, sample)]
    for layer in dict.fromkeys([*layers, *(rotation.layer for rotation in sample.rotations)]):
        if (rope := model.rotary(layer)) is None or sample.calls:
            continue
        # Small, because transformers' float32 angles drift.
        positions = torch.arange(4 * rope.spec.num_axes).view(-1, 4) * 37 % 211
        x = probe(4, rope.head_dim)
        try:
            want = driver.rotate(layer, positions, x)
        except NoReference as reason:
            reasons.append(str(reason))
            continue
        except AssertionError as mismatch:
            raise Failure(f"layer {layer!r}: {mismatch}.") from None
        with about(f"layer {layer!r}"):
            expect_rotation(rope(positions, x)[0], x if want is None else want, _SOURCE)
        compared += 1
    return compared


def _compare_positions(sample: Sample) -> int:
    from ropecore_tools.kit.transformers_positions import reference_positions

    model, compared = sample.load(), 0
    for case in sample.cases:
        arguments = case.arguments()
        want = reference_positions(sample.config, arguments.pop("input_ids"), arguments)
        if want is not None:
            with about(f"case {case.name}"):
                expect_positions(model.positions(**case.arguments()).ids, want[0], _SOURCE)
            compared += 1
    return compared
