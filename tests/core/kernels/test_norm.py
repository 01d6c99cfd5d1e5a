"""The fused norm and its backward pass, in every kernel, against float64."""

import pytest
import torch
from support.fused import NORMS, assert_rounded_once, exact, make_norm, parameters_of
from support.rotations import AWKWARD, SPECS, STEPPED, assert_same_bits, inputs, normal

from ropecore import QKNorm, Rotary

CASES = [
    ("half", "rms", torch.bfloat16),
    ("adjacent", "across", torch.bfloat16),
    ("half", "bare", torch.float32),
    ("partial-half", "offset-after", torch.bfloat16),
    ("offset", "layer", torch.float16),
    ("second-axes", "everything", torch.float32),
    ("odd", "everything", torch.bfloat16),
    ("blocks", "layer", torch.bfloat16),
    ("second-frequencies", "offset-after", torch.float32),
]


def gradients(call, q, k, norm, seeds):
    leaves = [x.requires_grad_() for x in (q, k, *parameters_of(norm))]
    outputs = call(q, k, norm)
    return outputs, torch.autograd.grad(outputs, leaves, [s.to(outputs[0]) for s in seeds])


def assert_matches_float64(spec, positions, q, k, norm):
    seeds = [normal(*x.shape, dtype=x.dtype, seed=7) for x in (q, k)]
    wide = QKNorm(*(x.double() if torch.is_tensor(x) else x for x in norm))
    expected = gradients(lambda *x: exact(spec, positions, *x), q.double(), k.double(), wide, seeds)
    got = gradients(lambda q, k, n: Rotary(spec)(positions, q, k, norm=n), q, k, norm, seeds)
    for ours, right in zip([*got[0], *got[1]], [*expected[0], *expected[1]], strict=True):
        assert_rounded_once(ours, right.cpu())
    return got


@pytest.mark.parametrize(("spec_name", "norm_name", "dtype"), CASES, ids=str)
def test_values_and_gradients(device, spec_name, norm_name, dtype):
    spec = SPECS[spec_name]
    positions, q, k = inputs(spec, 2, dtype=dtype, device=device)
    norm = make_norm(*NORMS[norm_name], spec.head_dim, dtype=dtype, device=device)
    outputs, _ = assert_matches_float64(spec, positions, q, k, norm)
    with torch.no_grad():
        in_place = Rotary(spec).rotate_(positions, q, k, norm=norm)
    for got, expected in zip(in_place, outputs, strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize("norm_name", ["rms", "across"])
def test_more_heads_than_one_tile_and_more_tokens_than_one_group(device, norm_name):
    spec, heads = SPECS["half"], (19, 9)
    norm = make_norm(*NORMS[norm_name], 128, heads, device=device)
    assert_matches_float64(
        spec, *inputs(spec, 5, heads=heads, dtype=torch.bfloat16, device=device), norm
    )


def test_float16_parameters_beside_float32_data_and_a_spec_with_steps(device):
    norm = make_norm(*NORMS["layer"], 12, dtype=torch.float16, device=device)
    assert_matches_float64(STEPPED, *inputs(STEPPED, 2, device=device), norm)


def test_strided_channels_and_parameters(device):
    positions, q, k = inputs(AWKWARD, 2, 1, device=device)
    q, k = (x.mT.contiguous().mT for x in (q, k))
    weights = normal(12, 3, device=device).T, normal(24, device=device)[::2]
    assert_matches_float64(AWKWARD, positions, q, k, QKNorm(*weights, eps=0.0))


def test_layouts_and_a_missing_k_change_no_bit(device):
    rope, (positions, q, k) = Rotary(AWKWARD), inputs(AWKWARD, 2, device=device)
    norm = make_norm(*NORMS["everything"], 12, device=device)
    expected, _ = rope(positions, q, k, norm=norm)
    assert_same_bits(rope(positions, q.flatten(1), k.flatten(1), norm=norm)[0], expected.flatten(1))
    first = [x.transpose(0, 1).contiguous() for x in (q, k)]
    assert_same_bits(
        rope(positions, *first, heads_first=True, norm=norm)[0].transpose(0, 1), expected
    )
    assert_same_bits(rope(positions, q, norm=norm)[0], expected)


def test_a_layer_norm_survives_a_large_mean(device):
    positions, q, k = inputs(AWKWARD, 1, device=device)
    norm = QKNorm(kind="layer")
    got, _ = Rotary(AWKWARD)(positions, q + 1000, k, norm=norm)
    expected, _ = exact(AWKWARD, positions, q + 1000, k, norm)
    torch.testing.assert_close(got.cpu().double(), expected, atol=1e-3, rtol=0)


def test_a_nan_weight_gives_nan_whatever_its_payload(device):
    positions, q, _ = inputs(AWKWARD, 1, dtype=torch.bfloat16, device=device)
    weight = torch.full((12,), 0x7FFFFFFF, dtype=torch.int32, device=device).view(torch.float32)
    assert Rotary(AWKWARD)(positions, q, norm=QKNorm(weight))[0].isnan().all()


def test_lazily_negated_tensors_are_normalised_by_their_values(device):
    rope, (positions, q, k) = Rotary(AWKWARD), inputs(AWKWARD, 2, device=device)
    norm = make_norm(*NORMS["layer"], 12, device=device)
    expected = rope(positions, -q, k, norm=norm._replace(k_weight=-norm.k_weight))
    lazy = norm._replace(k_weight=torch._neg_view(norm.k_weight))
    for call in (rope, rope.rotate_):
        got = call(positions, torch._neg_view(q), k, norm=lazy)
        torch.testing.assert_close([x.resolve_neg() for x in got], list(expected))


def test_no_tokens_give_zero_gradients(device):
    norm = make_norm(*NORMS["layer"], 12, device=device)
    _, grads = assert_matches_float64(AWKWARD, *inputs(AWKWARD, 0, device=device), norm)
    assert len(grads) == 6 and not any(grad.any() for grad in grads)


@pytest.mark.parametrize("norm_name", ["rms", "layer"])
def test_gradients_have_the_same_bits_on_any_number_of_threads(set_threads, norm_name):
    spec = SPECS["half"]
    positions, q, k = inputs(spec, 700, heads=(4, 2))
    norm, results = make_norm(*NORMS[norm_name], 128, (4, 2)), []
    for threads in (1, 2, 3):
        set_threads(threads)
        results.append(
            gradients(lambda q, k, n: Rotary(spec)(positions, q, k, norm=n), q, k, norm, (q, k))[1]
        )
    for grads in zip(*results, strict=True):
        assert_same_bits(grads[0], grads[1])
        assert_same_bits(grads[0], grads[2])
    assert_matches_float64(
        spec, positions, q.detach(), k.detach(), make_norm(*NORMS[norm_name], 128, (4, 2))
    )


def test_autocast_to_another_half_type_changes_nothing(device):
    rope, tensors = Rotary(AWKWARD), inputs(AWKWARD, 1, dtype=torch.float16, device=device)
    for norm in (None, make_norm(*NORMS["layer"], 12, device=device)):
        with torch.autocast(device.type, torch.bfloat16):
            got, _ = rope(*tensors, norm=norm)
        assert_same_bits(got, rope(*tensors, norm=norm)[0])
