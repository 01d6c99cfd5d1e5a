"""`cos_sin`, for callers that rotate in an attention kernel of their own."""

import pytest
import torch
from support import float64
from support.rotations import AWKWARD, SPECS, STEPPED, integers, normal

from ropecore import Rotary, TensorError
from ropecore.kernels import angles


@pytest.fixture(params=["float64", "no-float64"], autouse=True)
def with_and_without_float64(request, monkeypatch):
    if request.param == "no-float64":
        monkeypatch.setattr(angles, "FLOAT64_DEVICES", ())


@pytest.mark.parametrize("spec", [*SPECS.values(), STEPPED], ids=[*SPECS, "length-dependent"])
def test_they_reproduce_the_rotation(spec):
    positions, x = integers(spec.num_axes, 2, 3, high=10**6), normal(2, 3, 1, spec.head_dim)
    cos, sin = Rotary(spec).cos_sin(positions)
    assert cos.shape == sin.shape == (2, 3, spec.rotary_dim)
    first, second = float64.channels(spec)
    partner, out = torch.zeros_like(x), x.clone()
    partner[..., first], partner[..., second] = -x[..., second], x[..., first]
    span = (..., 0, slice(spec.offset, spec.offset + spec.rotary_dim))
    out[span] = x[span] * cos + partner[span] * sin
    float64.assert_rotated(out, spec, positions, x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_per_pair(dtype):
    spec, positions = SPECS["partial-half"], torch.tensor([-2.5, 0, 1_000_000.25])
    angles = positions.double()[:, None] * torch.tensor(spec.inv_freq, dtype=torch.float64)
    waves = Rotary(spec).cos_sin(positions, dtype=dtype, per_pair=True)
    for got, exact in zip(waves, (angles.cos(), angles.sin()), strict=True):
        assert got.dtype == dtype
        rounding = torch.finfo(dtype).eps / 2
        torch.testing.assert_close(got.double(), exact * spec.scale, rtol=rounding, atol=5e-7)


@pytest.mark.parametrize(
    ("name", "shape", "tokens"),
    [
        ("half", (5,), (5,)),
        ("half", (3, 5), (3, 5)),
        ("half", (0,), (0,)),
        ("sections", (5,), (5,)),
        ("sections", (3, 5), (5,)),
        ("sections", (1, 2, 5), (2, 5)),
    ],
)
def test_shapes(name, shape, tokens):
    assert Rotary(SPECS[name]).cos_sin(integers(*shape))[0].shape == (*tokens, 128)


@pytest.mark.parametrize(
    ("positions", "options", "message"),
    [
        ([1, 2], {}, "positions is a list"),
        (integers(2, 5), {}, r"positions are \[2, 5\]"),
        (integers(), {}, r"positions are \[\]"),
        (integers(5).half(), {}, "positions are torch.float16"),
        (integers(5), {"dtype": torch.int32}, "dtype is torch.int32"),
        (integers(5), {"per_pair": True}, "different angles"),
    ],
)
def test_refusals(positions, options, message):
    with pytest.raises(TensorError, match=message):
        Rotary(AWKWARD).cos_sin(positions, **options)


@pytest.mark.parametrize("dtype", ["float32", None])
def test_a_dtype_of_another_kind_is_named(dtype):
    with pytest.raises(TensorError, match=f"dtype is {dtype!r}"):
        Rotary(AWKWARD).cos_sin(integers(5), dtype=dtype)
