"""A token's bits depend on its own data and position, and on nothing else."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.rotations import SPECS, assert_same_bits, every_dtype, inputs, plain

from ropecore import Rotary


@every_dtype
@pytest.mark.parametrize("name", ["sections", "partial-adjacent", "odd"])
def test_batch_chunks_heads_and_layout_change_no_bit(backend, device, name, dtype):
    rope, tokens = Rotary(SPECS[name]), 3 if backend == "triton-interpreted" else 700
    positions, q, k = inputs(rope.spec, 2, tokens, heads=(5, 2), dtype=dtype, device=device)
    positions = positions * 211
    q_all, k_all = rope(positions, q, k)

    for chunk in (slice(0, 1), slice(1, tokens // 2 + 2), slice(tokens - 1, tokens)):
        q_out, k_out = rope(positions[:, 1, chunk], q[1, chunk], k[1, chunk])
        assert_same_bits(q_out, q_all[1, chunk])
        assert_same_bits(k_out, k_all[1, chunk])
    assert_same_bits(rope(positions[:, 0], k[0, :, 1:])[0], k_all[0, :, 1:])
    assert_same_bits(rope(positions[:, 0].double(), q[0])[0], q_all[0])
    by_head = q[0].transpose(0, 1).contiguous()
    assert_same_bits(rope(positions[:, 0], by_head, heads_first=True)[0].transpose(0, 1), q_all[0])


def test_equal_axes_give_the_bits_of_one_axis(device):
    positions, q, k = inputs(SPECS["half"], 3, device=device)
    expected, _ = Rotary(SPECS["half"])(positions, q, k)
    for at in (positions, positions.repeat(3, 1)):
        assert_same_bits(Rotary(SPECS["sections"])(at, q, k)[0], expected)


@pytest.mark.parametrize("heads_first", [False, True])
def test_the_thread_count_changes_no_bit(backend, device, heads_first, set_threads):
    rope, tokens = Rotary(SPECS["sections"]), 2 if backend == "triton-interpreted" else 173
    positions, q, k = inputs(rope.spec, 3, tokens, heads=(7, 2), device=device)
    if heads_first:
        q, k = (x.transpose(1, 2).contiguous() for x in (q, k))
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(rope(positions, q, k, heads_first=heads_first))
    for q_out, k_out in results[1:]:
        assert_same_bits(q_out, results[0][0])
        assert_same_bits(k_out, results[0][1])


def test_eight_python_threads_at_once(backend, device, set_threads):
    """Half of them share a layer and a shape, and all meet their first call together."""
    set_threads(2)
    tokens, rounds = (1, 1) if backend == "triton-interpreted" else (128, 4)
    layers = [Rotary(plain(128, scale=1 + index / 64)) for index in range(1, 5)]
    layers += layers[:1] * 4
    calls = [
        (rope, *inputs(rope.spec, tokens, heads=(8, 2), device=device, seed=seed))
        for seed, rope in enumerate(layers)
    ]
    start = threading.Barrier(len(calls))

    def work(call):
        rope, positions, q, k = call
        start.wait(timeout=60)
        copies = [rope(positions, q, k) for _ in range(rounds)]
        return copies + [rope.rotate_(positions, q.clone(), k.clone()) for _ in range(rounds)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            results = list(pool.map(work, calls))
    finally:
        sys.setswitchinterval(interval)
    for (rope, *tensors), outputs in zip(calls, results, strict=True):
        q_alone, k_alone = rope(*tensors)
        for q_out, k_out in outputs:
            assert torch.equal(q_out, q_alone) and torch.equal(k_out, k_alone)
