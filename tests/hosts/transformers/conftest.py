import pytest
import torch
from support.kernel_runs import recorded_launches

from ropecore import Rotary
from ropecore.spec import decode
from ropecore_hosts.transformers import diversions


class Runs:
    """For each launch since the last `clear`, whether it was a backward one."""

    def __init__(self, launches, in_tower):
        self.launches, self.in_tower, self.clear = launches, in_tower, launches.clear

    def __call__(self):
        return [
            bool(options.transpose or layouts.q_grad)
            for options, layouts in self.launches
            if (decode(options.spec).num_axes == 2) == self.in_tower
        ]


@pytest.fixture
def launches():
    with recorded_launches() as recorded:
        yield recorded


@pytest.fixture
def kernel_runs(launches):
    """The language model's rotations that reached our kernels."""
    return Runs(launches, in_tower=False)


@pytest.fixture
def tower_runs(launches):
    return Runs(launches, in_tower=True)


@pytest.fixture
def rotations(monkeypatch):
    """For each forward call of a `Rotary`: the rank of its q, and whether it had a norm."""
    calls = []
    forward = Rotary.forward

    def counted(self, positions, q, *args, norm=None, **kwargs):
        calls.append((q.dim(), norm is not None))
        return forward(self, positions, q, *args, norm=norm, **kwargs)

    monkeypatch.setattr(Rotary, "forward", counted)
    return calls


@pytest.fixture
def no_other_patches():
    """Drop the wrappers that earlier tests' models have left, for tests that look at them."""
    diversions.release(*diversions._holders)


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()
