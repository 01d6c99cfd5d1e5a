"""benchmarks/gpu.py, as far as a CPU can take it."""

import importlib
from pathlib import Path

import pytest
import torch

CPU = torch.device("cpu")


@pytest.fixture
def script(monkeypatch):
    """Each timed call runs once, and is said to take a second, or a tenth for the copy."""
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    module = importlib.import_module("gpu")

    def run_once(calls, clock):
        for call in calls.values():
            call()
        return {name: 0.1 if name == "copy" else 1.0 for name in calls}

    monkeypatch.setattr(module, "median_seconds", run_once)
    monkeypatch.setattr(torch, "compile", lambda function=None, **_: function or (lambda f: f))
    return module


def test_every_case_agrees_and_is_held_to_the_target(script, monkeypatch, capsys):
    monkeypatch.setattr(script, "TARGET_TOKENS", 3)
    cases = list({case._replace(tokens=min(case.tokens, 3)) for case in script.CASES})
    assert script.report(cases, CPU) == [case for case in cases if case.tokens == 3]
    assert capsys.readouterr().out.count("| 10% |") == len(cases)


def test_a_wrong_result_stops_it_before_any_timing(script, monkeypatch):
    monkeypatch.setattr(script, "apply_half", lambda q, k, cos, sin: (q, k))
    monkeypatch.setattr(script, "median_seconds", None)
    with pytest.raises(SystemExit, match="compiled differs from float64"):
        script.report([script.Case(3)], CPU)


def test_each_fused_figure_stands_beside_its_target(script, capsys):
    targets = [target._replace(tokens=min(target.tokens, 3)) for target in script.TARGETS]
    assert script.report_targets(targets, CPU) == [each for each in targets if each.unit is None]
    assert "| Norm, rotation and write | 3 | 1.00 | 1.15 | one pass | |" in capsys.readouterr().out


def test_each_models_shape_is_checked_and_held_to_the_target(script, monkeypatch, capsys):
    """In equal times, the shapes that move the fewest bytes are the slow ones."""
    assert script.report_shapes(3, CPU) == ["Tower of 72", "Tower of 80"]
    assert "| Qwen3 | 3 | 1000000.0 | 0 | 1.00 | 1.25 |  |" in capsys.readouterr().out
    monkeypatch.setattr("ropecore.Rotary.rotate_", lambda *_, **__: None)
    with pytest.raises(SystemExit, match="Qwen3 differs from float64"):
        script.report_shapes(3, CPU)
