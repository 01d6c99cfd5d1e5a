"""Sharded rotations against one process. The cases are in ranks.py, and all run in one launch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform == "win32" or not torch.distributed.is_available(),
        reason="needs fork and torch.distributed",
    ),
]


def test_every_case_passes_on_every_rank(tmp_path):
    program = Path(__file__).parents[2] / "support" / "ranks.py"
    run = subprocess.run(
        [sys.executable, program, tmp_path], capture_output=True, text=True, timeout=900
    )
    assert run.returncode == 0, run.stderr
    reports = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    assert sorted(reports) == ["2-0", "2-1", "4-0", "4-1", "4-2", "4-3"]
    assert all(reports.values())
    failures = {name: text for report in reports.values() for name, text in report.items() if text}
    assert not failures, "\n".join(f"{name}\n{text}" for name, text in failures.items())


def test_a_program_without_dtensors_does_not_import_them():
    code = """
import sys, torch, ropecore
q = torch.ones(2, 8, requires_grad=True)
ropecore.get_rope(head_dim=8)(torch.arange(2), q)[0].sum().backward()
assert q.grad is not None and "torch.distributed.tensor" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
