import pytest

from ropecore import Rotary

pytest.importorskip("diffusers")


@pytest.fixture
def kernel_runs(monkeypatch):
    """One entry for each call of our kernel: whether it also took the norm."""
    runs = []
    forward = Rotary.forward

    def counted(self, *args, norm=None, **kwargs):
        runs.append(norm is not None)
        return forward(self, *args, norm=norm, **kwargs)

    monkeypatch.setattr(Rotary, "forward", counted)
    return runs
