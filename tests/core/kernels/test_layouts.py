"""Shapes, views and empty inputs."""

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
    integers,
    normal,
    split_fused,
)

from ropecore import Rotary


@pytest.mark.parametrize(
    ("shape", "heads_first", "position_shapes"),
    [
        ((3, 24), False, [(3,), (1, 3), (3, 3)]),
        ((3, 2, 12), False, [(3,), (1, 3), (3, 3)]),
        ((2, 3, 12), True, [(3,), (3, 3)]),
        # A batch of 3 beside 3 axes.
        ((3, 2, 4, 12), False, [(2,), (1, 2), (1, 3, 2), (3, 1, 2), (3, 3, 2)]),
        ((3, 4, 2, 12), True, [(1, 3, 2), (3, 3, 2)]),
        ((3, 1, 1, 12), False, [(1, 3, 1), (3, 3, 1)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("requires_grad", [False, True], ids=["direct", "operator"])
def test_accepted_shapes(device, shape, heads_first, position_shapes, requires_grad):
    q, k = (normal(*shape, device=device, seed=seed) for seed in (0, 1))
    q.requires_grad_(requires_grad)
    for position_shape in position_shapes:
        positions = integers(*position_shape, device=device)
        outputs = Rotary(AWKWARD)(positions, q, k, heads_first=heads_first)
        for out, x in zip(outputs, (q, k), strict=True):
            assert_rotated(out, AWKWARD, positions, x, heads_first)


def test_q_and_k_may_differ_in_rank(device):
    positions, q, k = inputs(AWKWARD, 3, device=device)
    q_out, k_out = Rotary(AWKWARD)(positions, q.flatten(1), k)
    assert_rotated(q_out, AWKWARD, positions, q.flatten(1))
    assert_rotated(k_out, AWKWARD, positions, k)


def test_k_is_optional(device):
    positions, q, _ = inputs(AWKWARD, 3, device=device)
    out, absent = Rotary(AWKWARD)(positions, q)
    assert absent is None
    assert_rotated(out, AWKWARD, positions, q)
    same, absent = Rotary(AWKWARD).rotate_(positions, q)
    assert same is q and absent is None
    assert_same_bits(q, out)


@every_dtype
@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize("name", ["half", "partial-adjacent"])
def test_fused_qkv_rotates_in_place_and_v_is_untouched(device, name, heads_first, dtype):
    spec = SPECS[name]
    qkv = normal(2, 3, 7 * 128, dtype=dtype, device=device)
    before, positions = qkv.clone(), integers(2, 3, device=device)
    views = (x.transpose(1, 2) if heads_first else x for x in split_fused(qkv, 128))
    Rotary(spec).rotate_(positions, *views, heads_first=heads_first)
    for got, x in zip(split_fused(qkv, 128), split_fused(before, 128), strict=True):
        assert_rotated(got, spec, positions, x)
    assert_same_bits(qkv[..., 5 * 128 :], before[..., 5 * 128 :])


def test_q_and_k_may_interleave_channel_by_channel(device):
    both = normal(3, 2, 12, 2, device=device)
    before, positions = both.clone(), integers(3, 3, device=device)
    Rotary(AWKWARD).rotate_(positions, *both.unbind(-1))
    for got, x in zip(both.unbind(-1), before.unbind(-1), strict=True):
        assert_rotated(got, AWKWARD, positions, x)


@pytest.mark.parametrize("dim", range(4))
def test_expanded_inputs_rotate_out_of_place(device, dim):
    positions, q, _ = inputs(AWKWARD, 2, 2, device=device)
    q = q.narrow(dim, 0, 1).expand_as(q)
    for out in Rotary(AWKWARD)(positions, q, q):
        assert_rotated(out, AWKWARD, positions, q)


def test_one_shape_at_changing_alignments(device):
    """A launch is prepared once for each shape, but addresses differ between calls."""
    spec, positions = SPECS["half"], integers(3, device=device)
    memory = normal(520, dtype=torch.bfloat16, device=device)
    for start in (0, 1, 8, 2, 0):
        q, at = memory[start : start + 512].view(2, 2, 128), positions[start % 2 :][:2]
        assert_rotated(Rotary(spec)(at, q)[0], spec, at, q)


@pytest.mark.parametrize("dim", range(4), ids=["batch", "token", "head", "channel"])
def test_offsets_past_32_bits(device, dim, tmp_path):
    """Each stride fits in 32 bits, but its last multiple does not."""
    spec, shape = SPECS["half"], [1, 1, 1, 128]
    shape[dim] = max(shape[dim], 3)
    strides = [128, 128, 128, 1]
    strides[dim] = (2**31 // (shape[dim] - 1) // 16 + 1) * 16
    size = (shape[dim] - 1) * strides[dim] + 128
    if device.type == "cpu":  # A sparse file takes memory only where it is touched.
        memory = torch.from_file(str(tmp_path / "q"), True, size, dtype=torch.bfloat16)
        (tmp_path / "q").unlink()
    else:
        memory = torch.empty(size, dtype=torch.bfloat16, device=device)
    x = normal(*shape, dtype=torch.bfloat16, device=device)
    q, positions = memory.as_strided(shape, strides).copy_(x), integers(*shape[:2], device=device)
    assert_rotated(Rotary(spec)(positions, x, q)[1], spec, positions, x)
    assert_rotated(Rotary(spec).rotate_(positions, q)[0], spec, positions, x)


def test_lazily_negated_views(device):
    positions, q, k = inputs(AWKWARD, 2, device=device)
    negated = torch.complex(q, q).conj().imag
    assert negated.is_neg()
    assert_rotated(Rotary(AWKWARD)(positions, negated, k)[0], AWKWARD, positions, -q)
    Rotary(AWKWARD).rotate_(positions, negated, k)
    assert_rotated(negated, AWKWARD, positions, -q)


@pytest.mark.parametrize("name", ["partial-half", "partial-adjacent", "second-axes"])
@pytest.mark.parametrize("layout", ["contiguous", "fused", "heads-first"])
def test_inputs_larger_than_the_cache(backend, device, name, layout, set_threads):
    """These take the paths with prefetching, blocks of tokens and several threads."""
    set_threads(3)
    spec, tokens = SPECS[name], 5 if backend == "triton-interpreted" else 301
    qkv = normal(2, tokens, 22 * spec.head_dim, device=device)
    positions = integers(spec.num_axes, 2, tokens, high=10**6, device=device)
    views = split_fused(qkv, spec.head_dim, (14, 4))
    if layout == "contiguous":
        views = [x.contiguous() for x in views]
    elif layout == "heads-first":
        views = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in views]
    outputs = Rotary(spec)(positions, *views)
    for out, x in zip(outputs, views, strict=True):
        assert_rotated(out, spec, positions, x)
    for x, out in zip(Rotary(spec).rotate_(positions, *views), outputs, strict=True):
        assert_same_bits(x, out)


@pytest.mark.parametrize("spec", [AWKWARD, STEPPED], ids=["fixed", "length-dependent"])
@pytest.mark.parametrize(
    ("tokens", "heads"),
    [((0,), (3, 2)), ((0, 2), (3, 2)), ((2, 0), (3, 2))]
    + [((2,), heads) for heads in ((0, 2), (3, 0), (0, 0))],
    ids=str,
)
def test_empty_inputs(device, spec, tokens, heads):
    positions, q, k = inputs(spec, *tokens, heads=heads, device=device)
    rope = Rotary(spec)
    leaves = q.clone().requires_grad_(), k.clone().requires_grad_()
    tracked = rope(positions, *leaves)
    for outputs in (rope(positions, q, k), rope.rotate_(positions, q.clone(), k.clone()), tracked):
        for out, x in zip(outputs, (q, k), strict=True):
            assert_rotated(out, spec, positions, x)
    for grad, x in zip(torch.autograd.grad(tracked, leaves, (q, k)), (q, k), strict=True):
        assert_rotated(grad, spec, positions, x, transpose=True)


@pytest.mark.parametrize("spec", [AWKWARD, STEPPED], ids=["fixed", "length-dependent"])
def test_meta_tensors_give_shapes(spec):
    positions, q, k = inputs(spec, 5, device="meta")
    for call in (Rotary(spec), Rotary(spec).rotate_):
        assert [(x.shape, x.is_meta) for x in call(positions, q, k)] == [
            (q.shape, True),
            (k.shape, True),
        ]
