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


def test_many_layouts_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(launch_cache, "_REMEMBERED", 5)
    for heads in range(1, 20):
        ROPE(POSITIONS, torch.ones(3, heads, 8))
    assert len(launch_cache._passed) <= 5


# The q, k and v of so many sequences and tokens, as [B, T, H, D], whatever their memory.
LAYOUTS = {
    "fused": lambda b, t: torch.randn(b, t, 6, 8).split(2, 2),
    "stacked": lambda b, t: torch.randn(3, b, t, 2, 8).unbind(),
    "heads outermost": lambda b, t: torch.randn(3, b, 2, t, 8).transpose(2, 3).unbind(),
    "tokens outermost": lambda b, t: torch.randn(t, b, 6, 8).transpose(0, 1).split(2, 2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("heads_first", [False, True])
def test_new_counts_take_the_launch_of_their_layout(monkeypatch, layout, heads_first):
    rope = ropecore.get_rope(head_dim=8, rope_scaling={"mrope_section": [2, 1, 1]})
    for batch, tokens in ((2, 2), (4, 3), (2, 5)):
        positions, slots = (
            torch.randint(999, (3, batch, tokens)),
            torch.randperm(batch * tokens - 1),
        )
        (q, k, v), caches = LAYOUTS[layout](batch, tokens), torch.zeros(2, 12, 2, 8)
        before = q.clone(), k.clone()
        *data, values = (x.transpose(1, 2) if heads_first else x for x in (q, k, v))
        write = ropecore.KVWrite(slots, caches[0], values, caches[1])
        rope.rotate_(positions, *data, heads_first=heads_first, write=write)
        monkeypatch.setattr(launch_cache, "_prepare", None)
        for got, x in zip((q, k), before, strict=True):
            float64.assert_rotated(got, rope.spec, positions, x)
        assert torch.equal(caches[:, slots], torch.stack([k, v]).flatten(1, 2)[:, :-1])
        assert not caches[:, len(slots) :].any()


def test_a_new_count_is_checked_although_its_layout_has_passed():
    memory, cache = torch.ones(9, 2, 8), torch.zeros(9, 2, 8)

    def call(positions=3, q=3, k=3, slots=3):
        write = ropecore.KVWrite(torch.arange(slots), cache)
        ROPE.rotate_(torch.arange(positions), memory[:q], memory[4 : 4 + k], write=write)

    call()
    call(4, 4, 4, 4)
    before = memory.clone(), cache.clone()
    for problem, counts in {
        "q and k overlap": (5, 5, 5, 5),
        "positions are": (2, 3, 3, 3),
        "tokens differ": (3, 3, 2, 3),
        "slots are": (3, 3, 3, 4),
    }.items():
        with pytest.raises(TensorError, match=problem):
            call(*counts)
    assert torch.equal(memory, before[0]) and torch.equal(cache, before[1])


def test_rows_that_come_to_overlap_with_a_new_count_are_refused():
    memory = torch.ones(200)
    ROPE.rotate_(torch.arange(2), memory.as_strided((2, 2, 8), (8, 24, 1)))
    with pytest.raises(TensorError, match="share memory"):
        ROPE.rotate_(torch.arange(4), memory.as_strided((4, 2, 8), (8, 24, 1)))


def test_flat_lengths_for_as_many_sequences_as_tokens_stay_ambiguous():
    block = {"rope_type": "dynamic", "factor": 2}
    rope = ropecore.get_rope(head_dim=8, rope_scaling=block, max_position=32)
    lengths = torch.tensor([4, 40, 80, 99])
    rope.rotate_(torch.arange(4), torch.ones(2, 4, 1, 8), lengths=lengths)
    with pytest.raises(TensorError, match="by sequence or by token"):
        rope.rotate_(torch.arange(4), torch.ones(4, 4, 1, 8), lengths=lengths)


def test_a_batch_as_large_as_the_axes_stays_ambiguous():
    rope = ropecore.get_rope(head_dim=8, rope_scaling={"mrope_section": [2, 1, 1]})
    rope.rotate_(torch.zeros(2, 4), torch.ones(2, 4, 1, 8))
    with pytest.raises(TensorError, match="axes"):
        rope.rotate_(torch.zeros(3, 4), torch.ones(3, 4, 1, 8))
