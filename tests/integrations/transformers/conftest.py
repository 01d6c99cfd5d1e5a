import pytest

from ropecore.kernels import eager


@pytest.fixture
def kernel_runs(monkeypatch):
    """One entry for each rotation that reached our kernels: whether it was a backward one."""
    runs = []
    rotate = eager.rotate

    def counted(spec, positions, q, k, heads_first, transpose=False):
        runs.append(transpose)
        return rotate(spec, positions, q, k, heads_first, transpose)

    monkeypatch.setattr(eager, "rotate", counted)
    return runs


@pytest.fixture
def no_other_patches():
    """Drop the dispatchers that earlier tests' models have left, for tests that look at them."""
    from ropecore.integrations.transformers import dispatchers

    for holder in [*dispatchers._holders, no_other_patches]:
        dispatchers.release(holder)
