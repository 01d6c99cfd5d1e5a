"""Derivatives, torch.func and version counters."""

import pytest
import torch
from support.float64 import assert_rotated
from support.rotations import (
    AWKWARD,
    SPECS,
    STEPPED,
    assert_same_bits,
    every_dtype,
    inputs,
    normal,
    split_fused,
)
from torch.autograd import forward_ad

from ropecore import Rotary, TensorError


@every_dtype
@pytest.mark.parametrize("spec", [AWKWARD, STEPPED, SPECS["odd"]], ids=["axes", "steps", "odd"])
def test_backward_applies_the_transpose(backend, spec, dtype):
    device = "cuda" if backend == "triton-cuda" else "cpu"
    positions, q, k = inputs(spec, 3, dtype=dtype, device=device)
    _, *upstream = inputs(spec, 3, dtype=dtype, device=device, seed=1)
    outputs = Rotary(spec)(positions, q.requires_grad_(), k.requires_grad_())
    for grad, x in zip(torch.autograd.grad(outputs, (q, k), upstream), upstream, strict=True):
        assert_rotated(grad, spec, positions, x, transpose=True)


@pytest.mark.filterwarnings("ignore:Input #. requires gradient and is not a double")
def test_gradcheck(device):
    """In float32, which reaches the kernel under test. A linear map allows a large step."""
    positions, q, k = inputs(AWKWARD, 1, heads=(1, 1), device=device)
    rope, leaves = Rotary(AWKWARD), (q.requires_grad_(), k.requires_grad_())
    options = {"eps": 0.5, "atol": 1e-5, "rtol": 1e-5, "fast_mode": True}
    assert torch.autograd.gradcheck(
        lambda *x: rope(positions, *x), leaves, check_forward_ad=True, **options
    )
    assert torch.autograd.gradgradcheck(lambda *x: rope(positions, *x), leaves, **options)


def test_gradcheck_in_float64():
    positions, q, k = inputs(AWKWARD, 2, heads=(2, 1), dtype=torch.float64)
    assert torch.autograd.gradcheck(
        lambda *x: Rotary(AWKWARD)(positions, *x),
        (q.requires_grad_(), k.requires_grad_()),
        check_forward_ad=True,
        check_batched_grad=True,
    )


def test_one_output_summed(device):
    """The upstream gradient is then an expanded scalar, and k's is missing."""
    positions, q, k = inputs(AWKWARD, 3, device=device)
    Rotary(AWKWARD)(positions, q.requires_grad_(), k.requires_grad_())[0].sum().backward()
    assert_rotated(q.grad, AWKWARD, positions, torch.ones_like(q), transpose=True)
    assert k.grad is None or not k.grad.any()


def test_gradients_flow_through_a_fused_projection_rotated_in_place(device):
    positions = inputs(AWKWARD, 3, device=device)[0]
    leaf, upstream = normal(3, 84, device=device), normal(3, 84, device=device, seed=1)
    qkv = leaf.requires_grad_() * 1
    Rotary(AWKWARD).rotate_(positions, *split_fused(qkv, 12))
    qkv.backward(upstream)
    assert_rotated(qkv[:, :60], AWKWARD, positions, leaf[:, :60])
    assert_rotated(leaf.grad[:, :60], AWKWARD, positions, upstream[:, :60], transpose=True)
    assert_same_bits(leaf.grad[:, 60:], upstream[:, 60:])


@pytest.mark.parametrize("method", ["forward", "rotate_"])
def test_forward_mode(device, method):
    positions, q, k = inputs(AWKWARD, 3, device=device)
    tangent = normal(*q.shape, device=device, seed=5)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(q.clone(), tangent.clone())
        out = forward_ad.unpack_dual(getattr(Rotary(AWKWARD), method)(positions, dual, k)[0])
    assert_rotated(out.primal, AWKWARD, positions, q)
    assert_rotated(out.tangent, AWKWARD, positions, tangent)


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_jacobians(device, jacobian):
    positions, q, _ = inputs(AWKWARD, 1, heads=(1, 1), device=device)
    matrix = jacobian(lambda x: Rotary(AWKWARD)(positions, x)[0])(q).reshape(12, 12)
    assert_rotated(matrix.T[None], AWKWARD, positions, torch.eye(12, device=device)[None])


@pytest.mark.parametrize("spec", [AWKWARD, STEPPED], ids=["fixed", "length-dependent"])
@pytest.mark.parametrize("in_dims", [(0, 0, 0), (None, 1, None), (1, None, None), (0, None, 2)])
def test_vmap_equals_a_loop(device, spec, in_dims):
    samples = [inputs(spec, 2, device=device, seed=seed) for seed in range(2)]
    samples[1][0].remainder_(50)  # One sample is short, and the other long.
    batched = [
        column[0] if dim is None else torch.stack(column, dim)
        for column, dim in zip(zip(*samples, strict=True), in_dims, strict=True)
    ]
    outputs = torch.vmap(Rotary(spec), in_dims)(*batched)
    for index in range(2):
        positions, *data = (samples[0 if d is None else index][i] for i, d in enumerate(in_dims))
        for out, x in zip(outputs, data, strict=True):
            assert_rotated(out[index], spec, positions, x)


def test_vmap_in_place(device):
    positions, q, k = inputs(AWKWARD, 2, 2, device=device)
    outputs = q.clone(), k.clone()
    torch.vmap(Rotary(AWKWARD).rotate_, (1, 0, 0))(positions, *outputs)
    for out, x in zip(outputs, (q, k), strict=True):
        assert_rotated(out, AWKWARD, positions, x)


@pytest.mark.parametrize("saved", [0, 1], ids=["q", "k"])
def test_backward_notices_a_saved_tensor_rotated_in_place(device, saved):
    positions, *data = inputs(AWKWARD, 2, device=device)
    loss = (torch.ones((), device=device, requires_grad=True) * data[saved]).sum()
    Rotary(AWKWARD).rotate_(positions, *data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_backward_notices_changed_positions(device):
    positions, q, _ = inputs(AWKWARD, 2, device=device)
    out, _ = Rotary(AWKWARD)(positions, q.requires_grad_())
    positions += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_out_of_place_changes_no_version(device):
    tensors = inputs(AWKWARD, 2, device=device)
    versions = [x._version for x in tensors]
    Rotary(AWKWARD)(*tensors)
    assert [x._version for x in tensors] == versions


def test_training_after_inference_mode(device):
    rope = Rotary(AWKWARD.replace(scale=0.75))
    positions, q, _ = inputs(AWKWARD, 2, device=device)
    with torch.inference_mode():
        assert_rotated(rope.rotate_(positions, q.clone())[0], rope.spec, positions, q)
    rope(positions, q.requires_grad_())[0].backward(q.detach())
    assert_rotated(q.grad, rope.spec, positions, q, transpose=True)


def test_autocast_changes_nothing(device):
    positions, q, k = inputs(AWKWARD, 2, device=device)
    with torch.autocast(device.type, torch.bfloat16):
        assert_rotated(Rotary(AWKWARD)(positions, q, k)[0], AWKWARD, positions, q)


@pytest.mark.parametrize("outer", [torch.func.jacrev, torch.func.jacfwd])
@pytest.mark.parametrize("inner", [torch.func.jacrev, torch.func.jacfwd])
def test_second_derivatives(outer, inner):
    positions, q, _ = inputs(AWKWARD, 1, heads=(1, 1), dtype=torch.float64)
    matrix = Rotary(AWKWARD)(positions, torch.eye(12, dtype=q.dtype)[None])[0][0]
    got = outer(inner(lambda x: Rotary(AWKWARD)(positions, x.sin())[0].pow(3).sum()))(q)
    torch.testing.assert_close(got, outer(inner(lambda x: (x.sin() @ matrix).pow(3).sum()))(q))


@pytest.mark.parametrize("method", ["forward", "rotate_"])
def test_a_frozen_k_stays_out_of_the_graph(method):
    positions, q, k = inputs(AWKWARD, 2)
    q_out, k_out = getattr(Rotary(AWKWARD), method)(positions, q.requires_grad_() * 1, k)
    assert q_out.requires_grad and not k_out.requires_grad


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_a_derivative_by_the_positions_is_refused_and_not_zero(jacobian):
    positions, q, _ = inputs(AWKWARD, 2)
    batched = torch.vmap(lambda own: Rotary(AWKWARD)(own, q)[0])
    with pytest.raises(TensorError, match="positions require a gradient"):
        jacobian(batched)(positions.double()[None])


def test_functionalize():
    positions, q, _ = inputs(AWKWARD, 2)
    rotate = torch.func.functionalize(lambda x: Rotary(AWKWARD).rotate_(positions, x)[0])
    assert_rotated(rotate(q.clone()), AWKWARD, positions, q)


def test_vmap_in_place_turns_a_shared_k_once():
    positions, q, k = inputs(AWKWARD, 2)
    queries, key = torch.stack([q, 2 * q]), k.clone()
    torch.vmap(Rotary(AWKWARD).rotate_, (None, 0, None))(positions, queries, key)
    assert_rotated(queries[1], AWKWARD, positions, 2 * q)
    assert_rotated(key, AWKWARD, positions, k)
