"""Every kernel against float64."""

import math

import pytest
import torch
from support import float64
from support.float64 import assert_rotated
from support.rotations import (
    AWKWARD,
    SPECS,
    STEPPED,
    assert_same_bits,
    every_dtype,
    every_pairing,
    inputs,
    normal,
    plain,
)

from ropecore import Rotary, RotarySpec, get_rope


def check(spec, positions, q, k):
    """Out of place is right and leaves its inputs alone, and in place gives the same bits."""
    rope = Rotary(spec)
    originals = q.clone(), k.clone()
    outputs = rope(positions, q, k)
    for x, original, out in zip((q, k), originals, outputs, strict=True):
        assert_same_bits(x, original)
        assert_rotated(out, spec, positions, x)
    for x, out in zip(rope.rotate_(positions, *originals), outputs, strict=True):
        assert_same_bits(x, out)


@pytest.mark.parametrize(
    ("pairing", "expected"), [("half", [-3, -2, 1, -4, 5]), ("adjacent", [-2, 1, -3, -4, 5])]
)
def test_a_quarter_and_a_half_turn(device, pairing, expected):
    spec = RotarySpec(head_dim=5, inv_freq=[math.pi / 2, math.pi], pairing=pairing)
    positions, x = torch.tensor([1], device=device), torch.arange(1.0, 6, device=device)[None]
    assert Rotary(spec)(positions, x)[0][0].tolist() == pytest.approx(expected, abs=2e-6)
    assert float64.rotate(spec, positions, x)[0].tolist() == pytest.approx(expected, abs=1e-14)


@every_dtype
@pytest.mark.parametrize("name", SPECS)
def test_specs(device, name, dtype):
    check(SPECS[name], *inputs(SPECS[name], 2, 2, dtype=dtype, device=device))


@every_dtype
@every_pairing
def test_every_remainder_of_a_vector(backend, device, pairing, dtype):
    # Triton compiles each width, and pads it to a power of two.
    widths = (1, 3, 17, 300) if backend.startswith("triton") else (*range(1, 70), 128, 300)
    for pairs in widths:
        spec = plain(2 * pairs + pairs % 5, pairs, offset=pairs % 5 // 2, pairing=pairing)
        check(spec, *inputs(spec, 1, dtype=dtype, device=device, seed=pairs))


@every_pairing
@pytest.mark.parametrize("pairs", [200, 1300])
def test_huge_heads(device, pairing, pairs):
    spec = plain(2603, pairs, offset=2, pairing=pairing)
    check(spec, *inputs(spec, 1, heads=(2, 1), dtype=torch.bfloat16, device=device))


def test_many_axes(device):
    spec = plain(128, axes=range(64), second_axes=range(99, 35, -1))
    check(spec, *inputs(spec, 3, device=device))


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (torch.int64, [0, 1, -1, 1_000_000, -1_000_003, 2**24 + 1, 2**32 + 5, -(2**33) - 1]),
        (torch.int32, [0, -7, 1_000_000, 2**24 + 1, 2**31 - 1, -(2**31)]),
        (torch.float32, [-0.0, 0.5, -0.25, 1e-3, -1e-10, 12.3, 1_000_000.5, -999_999.94, 3e9]),
        (torch.float64, [0.1, -1 / 3, 1 - 2**-53, -1e-300, 1_000_000.123456, -(2**32) - 0.7]),
    ],
    ids=["int64", "int32", "float32", "float64"],
)
def test_positions_of_every_kind(device, dtype, values):
    spec = SPECS["half"]
    _, q, k = inputs(spec, len(values), device=device)
    check(spec, torch.tensor(values, dtype=dtype, device=device), q, k)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.float64], ids=str)
def test_zero_negative_tiny_and_large_frequencies(device, dtype):
    inv_freq = [0.0, -1.0, -1e-3, 1e-12, math.pi, -math.pi, math.tau, 100.0, -804.25]
    spec = RotarySpec(head_dim=18, inv_freq=inv_freq, scale=-0.5)
    positions = torch.tensor([-3.7, -0.93, 0.31, 0.999, 1000.6], dtype=torch.float64)
    check(spec, positions.to(device, dtype), *inputs(spec, 5, device=device)[1:])


def test_float64_data_is_computed_in_float64(backend, device):
    if backend == "torch-no-float64":
        pytest.skip("such a device has no float64 data")
    check(AWKWARD, *inputs(AWKWARD, 4, dtype=torch.float64, device=device))


@pytest.mark.parametrize("kind", ["steps", "dynamic"])
def test_length_dependent_specs_follow_each_call(device, kind):
    scaling = {"rope_type": "dynamic", "factor": 4.0}
    dynamic = get_rope(head_dim=12, rope_scaling=scaling, max_position=100).spec
    spec = STEPPED if kind == "steps" else dynamic
    _, q, k = inputs(spec, 2, device=device)
    for last in (99, 100, 700, 99):
        check(spec, torch.tensor([5, last], device=device), q, k)


@every_dtype
def test_a_shift_by_a_million_changes_scores_only_by_rounding(device, dtype):
    spec = SPECS["sections"]
    positions, q, k = inputs(spec, 4, heads=(1, 1), dtype=dtype, device=device)

    def scores(shift):
        q_out, k_out = Rotary(spec)(positions + shift, q, k)
        return q_out[:, 0].double() @ k_out[:, 0].double().T

    # Each of the two scores has two factors, each off by half a unit and float32's error.
    sizes = q.double().norm(dim=-1) * k.double().norm(dim=-1).T
    allowed = sizes * (2 * torch.finfo(dtype).eps + 4 * float64.FLOAT32_ERROR)
    assert ((scores(1_000_000) - scores(0)).abs() <= allowed).all()


@every_pairing
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_finite_value_rounds_to_nearest_even(device, dtype, pairing):
    """At position 0 these scales give exact products: ties, subnormals and overflows among them."""
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    x = torch.where(x.isfinite(), x, 0).view(1, -1, 128).to(device)
    positions = torch.zeros(1, dtype=torch.int64, device=device)
    for scale in (1.5, 0.3125, 1 + 2**-8 + 2**-11):
        got, _ = Rotary(plain(128, scale=scale, pairing=pairing))(positions, x)
        assert torch.equal(got.cpu(), (x.cpu().float() * scale).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_products_do_not_overflow_before_they_are_added(device, dtype):
    spec = RotarySpec(head_dim=2, inv_freq=[math.pi / 4], scale=4.0)
    x = torch.full((1, 2), 60000.0, dtype=dtype, device=device)
    (first, second), *_ = Rotary(spec)(torch.tensor([1], device=device), x)[0].tolist()
    assert abs(first) < 0.1
    assert second == (math.inf if dtype == torch.float16 else pytest.approx(339411, rel=2**-7))


def test_float32_subnormals_are_not_flushed(device):
    x = (normal(1, 2, 16) * 2.0**-135).to(device)
    got, _ = Rotary(plain(16))(torch.tensor([0], device=device), x)
    assert x.count_nonzero() == x.numel()
    assert_same_bits(got, x)


@every_dtype
@pytest.mark.parametrize("name", ["half", "partial-adjacent", "odd"])
def test_nan_and_infinity_stay_in_their_pair(device, name, dtype):
    spec = SPECS[name]
    positions, clean, _ = inputs(spec, 2, heads=(4, 1), dtype=dtype, device=device)
    first, second = float64.channels(spec)
    q, spoiled = clean.clone(), torch.zeros_like(clean, dtype=torch.bool)
    # A NaN with every bit set becomes 0 under careless rounding.
    full_nan = torch.full((dtype.itemsize,), 255, dtype=torch.uint8).view(dtype)[0]
    for head, (pair, value) in enumerate([(0, math.nan), (5, math.inf), (-1, -math.inf)]):
        q[1, head, (first, second)[head % 2][pair]] = value
        spoiled[1, head, [first[pair], second[pair]]] = True
    q[1, 3, first[2]] = full_nan
    spoiled[1, 3, [first[2], second[2]]] = True

    got, expected = (Rotary(spec)(positions, x)[0] for x in (q, clean))
    assert_same_bits(got[~spoiled], expected[~spoiled])
    assert torch.equal(got.isnan().cpu(), float64.rotate(spec, positions, q).isnan())
    assert not got[spoiled].isfinite().any()


@every_dtype
@pytest.mark.parametrize("position_dtype", [torch.float32, torch.float64], ids=str)
def test_a_position_that_is_not_finite_spoils_only_its_pairs(device, position_dtype, dtype):
    spec = plain(20, 8, axes=[0, 1] * 4)
    positions, q, _ = inputs(spec, 5, dtype=dtype, device=device)
    positions = positions.to(position_dtype)
    expected, _ = Rotary(spec)(positions, q)
    positions[0, 1], positions[0, 2], positions[0, 3] = math.nan, math.inf, -math.inf
    positions[0, 4:].view(torch.uint8).fill_(255)
    spoiled = torch.zeros_like(q, dtype=torch.bool)
    spoiled[1:, :, 0:16:2] = True

    got, _ = Rotary(spec)(positions, q)
    assert torch.equal(got.isnan(), spoiled)
    assert_same_bits(got[~spoiled], expected[~spoiled])


@every_dtype
@every_pairing
def test_channels_that_do_not_rotate_keep_their_bits(device, pairing, dtype):
    spec = plain(64, 4, offset=21, pairing=pairing, scale=2.0)
    generator = torch.Generator().manual_seed(0)
    q = torch.randint(256, (2, 16, 64 * dtype.itemsize), generator=generator, dtype=torch.uint8)
    q[0, 0] = 255
    q = q.view(dtype).to(device)
    got, _ = Rotary(spec)(torch.tensor([3, 4], device=device), q)
    assert_same_bits(got[..., :21], q[..., :21])
    assert_same_bits(got[..., 29:], q[..., 29:])


def test_absurd_positions_still_give_a_rotation(backend, device):
    """Uninitialised padding can hold anything. No angle is right there, but nothing may blow up."""
    positions = torch.tensor([2**50, 2**52 + 1, -(2**57), 2**63 - 1], device=device)
    out, _ = get_rope(head_dim=8)(positions, torch.ones(4, 8, device=device))
    sizes = out[:, :4] ** 2 + out[:, 4:] ** 2
    torch.testing.assert_close(sizes, torch.full_like(sizes, 2))
