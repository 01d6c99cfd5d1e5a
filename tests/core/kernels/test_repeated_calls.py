"""A call that passed its checks is remembered. One that only looks like it must not profit."""

import pytest
import torch
from support import float64

import ropecore
from ropecore import TensorError
from ropecore.kernels import launch_cache

ROPE = ropecore.get_rope(head_dim=8)
POSITIONS = torch.tensor([3, 50, 700])


def test_a_repeated_call_skips_the_checks_and_still_rotates(monkeypatch):
    ROPE.rotate_(POSITIONS, torch.ones(3, 2, 8))
    monkeypatch.setattr(launch_cache, "_prepare", None)
    q = torch.randn(3, 2, 8)
    float64.assert_rotated(ROPE.rotate_(POSITIONS, q.clone())[0], ROPE.spec, POSITIONS, q)


def test_look_alikes_are_told_apart():
    q = torch.randn(3, 3, 8)
    layers = ROPE, ropecore.get_rope(head_dim=8, base=7)
    forms = q, q.transpose(0, 1), q.half(), q.bfloat16(), q.double()
    for rope in layers * 2:
        for positions in (POSITIONS, POSITIONS.double(), POSITIONS.int(), POSITIONS.float()):
            for x in forms:
                for first in (False, True):
                    for call in (rope, rope.rotate_):
                        got, _ = call(positions, x.clone(), heads_first=first)
                        float64.assert_rotated(got, rope.spec, positions, x, first)


@pytest.mark.parametrize("start", range(5))
def test_overlap_is_judged_anew_at_each_distance(start):
    fused = torch.randn(3, 6, 8)
    ROPE.rotate_(POSITIONS, fused[:, 2:4], torch.randn(3, 6, 8)[:, :2])
    ROPE.rotate_(POSITIONS, fused[:, 2:4], fused[:, 4:])
    if start in (0, 4):
        ROPE.rotate_(POSITIONS, fused[:, 2:4], fused[:, start : start + 2])
    else:
        with pytest.raises(TensorError, match="q and k overlap"):
            ROPE.rotate_(POSITIONS, fused[:, 2:4], fused[:, start : start + 2])


@pytest.mark.parametrize("which", [0, 1])
def test_positions_inside_q_or_k_are_refused_after_a_good_call(which):
    tensors = torch.ones(3, 1, 8), torch.ones(3, 1, 8)
    ROPE.rotate_(torch.ones(3, 8)[:, 0], *tensors)
    with pytest.raises(TensorError, match=r"positions and . overlap"):
        ROPE.rotate_(tensors[which][:, 0, 0], *tensors)


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("lost", [1, None])
def test_a_shrunk_or_freed_storage_is_refused_after_a_good_call(which, lost):
    tensors = torch.arange(4)[1:], torch.ones(4, 2, 8)[1:], torch.ones(4, 1, 8)[1:]
    ROPE.rotate_(*tensors)
    storage = tensors[which].untyped_storage()
    storage.resize_(storage.nbytes() - lost if lost else 0)
    with pytest.raises(TensorError, match="past the end of its storage"):
        ROPE.rotate_(*tensors)


def test_many_shapes_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(launch_cache, "_REMEMBERED", 5)
    for tokens in range(1, 20):
        ROPE(torch.arange(tokens), torch.ones(tokens, 8))
    assert len(launch_cache._passed) <= 5
