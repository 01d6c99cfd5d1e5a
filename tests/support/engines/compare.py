"""Compares a loaded model with what an engine built."""

import pytest
import torch

import ropecore

POSITIONS = torch.tensor(
    [[0, 1, 7, 130, 1000, 2047], [0, 5, 2, 900, 31, 1500], [0, 9, 77, 4, 2000, 8]]
)
# The engines' angles are float32, and so off by about 1e-4 rad at these positions.
TOLERANCE = 2e-3
_FAR = torch.tensor([0, 62, 63, 64, 511, 512, 8190, 8191, 100_000])


def expect_same_rotations(model, observed, *, sliced=False):
    """`sliced`: the engine's layers are given only the channels that rotate."""
    assert [name is not None for name in model.layers] == [bool(seen) for seen in observed.layers]
    for index, seen in enumerate(observed.layers):
        if seen:
            spec = model.rotary(index).spec
            assert spec.softmax_factor == pytest.approx(seen.softmax_factor), f"layer {index}"
            _expect_same(f"layer {index}", spec, seen, sliced)
    for index, scale in enumerate(observed.query_scales):
        got, want = model.query_scale(_FAR, index), scale(_FAR)
        ones = torch.ones(len(_FAR))
        torch.testing.assert_close(ones if got is None else got, ones if want is None else want)
    assert ("indexer" in model.specs) == bool(observed.indexer)
    if observed.indexer:
        _expect_same("the indexer", model.specs["indexer"], observed.indexer, sliced=True)


def _expect_same(what, spec, seen, sliced):
    if sliced and seen.head_dim == spec.rotary_dim:
        spec = spec.replace(head_dim=spec.rotary_dim, offset=0)
    assert (spec.head_dim, spec.num_axes) == (seen.head_dim, seen.num_axes), what
    positions = POSITIONS[: seen.num_axes]
    q = torch.randn(positions.shape[1], seen.head_dim, generator=torch.Generator().manual_seed(0))
    got, _ = ropecore.Rotary(spec)(positions, q)
    error = (got - seen.rotate(positions, q)).abs().max().item()
    assert error < TOLERANCE, f"{what} is off by {error:.2g}"
