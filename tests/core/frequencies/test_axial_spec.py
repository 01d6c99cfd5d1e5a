import numpy as np
import pytest
import torch

import ropecore


@pytest.mark.parametrize("pairing", ["half", "adjacent"])
def test_each_axis_turns_its_own_run_of_pairs_by_its_own_ladder(pairing):
    dims, bases = (4, 0, 8, 6), (100.0, 7.0, 1e4, 256.0)
    rope = ropecore.Rotary(ropecore.axial_spec(24, dims, bases, pairing=pairing))
    generator = torch.Generator().manual_seed(0)
    ids = torch.randint(-50, 50, (4, 9), generator=generator)
    q = torch.randn(9, 24, dtype=torch.float64, generator=generator)
    ladders = [b ** -(torch.arange(0, d, 2).double() / d) for d, b in zip(dims, bases, strict=True)]
    angles = torch.cat([torch.outer(i, f) for i, f in zip(ids, ladders, strict=True)], 1)
    x, y = (slice(0, 9), slice(9, 18)) if pairing == "half" else (slice(0, 18, 2), slice(1, 18, 2))
    turned = torch.complex(q[:, x], q[:, y]) * torch.exp(1j * angles)
    want = q.clone()
    want[:, x], want[:, y] = turned.real, turned.imag
    torch.testing.assert_close(rope(ids, q)[0], want)


def test_one_base_stands_for_every_axis_and_an_unused_last_axis_counts():
    spec = ropecore.axial_spec(8, np.array([4, 4, 0]), 100, pairing="half")
    assert spec == ropecore.axial_spec(8, [4, 4.0, 0], [100] * 3, pairing="half")
    assert (spec.inv_freq, spec.num_axes) == ((1, 0.1, 1, 0.1), 3)


@pytest.mark.parametrize(
    ("dims", "base", "message"),
    [
        ([3, 5], 100, "must be even"),
        ([8, 8], 100, "fit the head"),
        ([0, 0], 100, "fit the head"),
        ([], 100, "channels of each axis"),
        (8, 100, "channels of each axis"),
        ([4, -2], 100, "An entry of dims"),
        ([4, 4], [100], "1 entries, but there are 2 axes"),
        ([4, 4], 0, "above 1"),
        ([4, 4], 10**400, "finite"),
        ([4, 4], "100", "above 1"),
        ([4, 4], [100, float("nan")], "above 1"),
    ],
)
def test_bad_arguments_are_named(dims, base, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.axial_spec(8, dims, base, pairing="half")


def test_a_model_may_need_its_whole_head_rotated():
    assert ropecore.axial_spec(8, [4, 4], 100, pairing="half", partial=False).rotary_dim == 8
    with pytest.raises(ropecore.ConfigError, match="6 in all, but this model rotates its whole"):
        ropecore.axial_spec(8, [4, 2], 100, pairing="half", partial=False)
