"""Measuring a function gives back the numbers that it was made from."""

import numpy as np
import pytest
import torch

from ropecore import ConfigError
from ropecore.testing import Rotation, measured
from ropecore_tools.kit.measure import expected_sums, measured_sums
from ropecore_tools.kit.rotation import channels


def random_rotation(seed):
    rng = np.random.default_rng(seed)
    blocks, offset = rng.integers(1, 4), rng.integers(0, 6)
    pairs = blocks * rng.integers(2, 9)
    inv_freq = 10 ** rng.uniform(-7, 0, pairs)
    inv_freq[rng.integers(pairs // blocks, pairs + 1) :] *= seed % 2
    return Rotation(
        2 * pairs + offset + rng.integers(0, 6),
        inv_freq,
        pairing=["half", "adjacent"][seed % 3 == 0],
        axes=rng.integers(0, 3, pairs),
        scale=[1, 1.3][seed % 2],
        offset=offset,
        blocks=blocks,
        second_axes=rng.integers(0, 3, pairs) if seed % 4 == 1 else None,
        second_inv_freq=inv_freq * 0.7 if seed % 5 == 1 else None,
    )


def in_float32(rotation, q, positions):
    """Pair by pair, as a model's code would."""
    out = q.expand(positions.shape[1], -1, -1).clone()
    per_block = len(rotation.inv_freq) // rotation.blocks
    for i, frequency in enumerate(rotation.inv_freq):
        a = rotation.offset + i + i // per_block * per_block
        b = a + per_block
        if rotation.pairing == "adjacent":
            a, b = rotation.offset + 2 * i, rotation.offset + 2 * i + 1
        first = positions[rotation.axes[i], :, None].float() * frequency
        second = positions[(rotation.second_axes or rotation.axes)[i], :, None].float()
        second = second * (rotation.second_inv_freq or rotation.inv_freq)[i]
        out[..., a] = rotation.scale * (q[..., a] * first.cos() - q[..., b] * first.sin())
        out[..., b] = rotation.scale * (q[..., b] * second.cos() + q[..., a] * second.sin())
    return out


@pytest.mark.parametrize("seed", range(30))
def test_numbers_are_found_even_if_the_channels_come_back_reordered(seed):
    rotation = random_rotation(seed)
    order = np.random.default_rng(seed).permutation(rotation.head_dim)
    found = measured(lambda q, at: in_float32(rotation, q, at)[..., order], len(order), axes=3)
    for got, want in zip(channels(found(1000)), channels(rotation), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_sums_agree_within_their_tolerance(seed):
    rotation = random_rotation(seed)
    positions = torch.tensor(np.random.default_rng(seed).integers(-9, 60, (3, 7 * seed + 2)))
    got = measured_sums(lambda q: in_float32(rotation, q, positions), rotation.head_dim)
    want, by_token, by_channel = expected_sums(channels(rotation), positions)
    assert got[:2] == want[:2]
    assert (np.abs(got.by_token - want.by_token) <= by_token).all()
    assert (np.abs(got.by_channel - want.by_channel) <= by_channel).all()


PLAIN = Rotation(4, [1.0, 0.1])


@pytest.mark.parametrize(
    ("rotate", "message"),
    [
        (lambda q, at: q, "rotates nothing"),
        (lambda q, at: q[0], "gave the shape"),
        (lambda q, at: q.cumsum(-1), "mixes channels at position 0"),
        (lambda q, at: PLAIN.rotate(q, at**2), "do not follow one position each"),
    ],
)
def test_what_is_no_rotation_is_refused(rotate, message):
    with pytest.raises(ConfigError, match=message):
        measured(rotate, 4)(100)
