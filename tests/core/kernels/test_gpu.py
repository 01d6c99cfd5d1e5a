"""What only a GPU can show: graphs, streams, synchronisation and full-size inputs."""

import gc
import itertools

import pytest
import torch
from support.backends import needs_gpu
from support.float64 import assert_rotated
from support.fused import NORMS, assert_rounded_once, exact, make_norm
from support.rotations import SPECS, STEPPED, assert_same_bits, frequencies, inputs

from ropecore import KVWrite, RopeError, Rotary
from ropecore.kernels import backend_for, launch_cache
from ropecore.spec import DynamicNTK

pytestmark = [pytest.mark.gpu, needs_gpu]
_BASES = itertools.count(20_000)


@pytest.fixture
def rope():
    """A layer whose frequencies are not on the GPU yet."""
    return Rotary(SPECS["sections"].replace(inv_freq=frequencies(64, next(_BASES))))


def on_gpu(rope, tokens=33, seed=0, device="cuda"):
    return inputs(rope.spec, tokens, heads=(32, 8), dtype=torch.bfloat16, device=device, seed=seed)


def assert_outputs(outputs, rope, positions, *data):
    for out, x in zip(outputs, data, strict=True):
        assert_rotated(out, rope.spec, positions, x)


def test_triton_is_the_default():
    assert backend_for(torch.empty(1, device="cuda")) == "triton"


def test_a_call_is_one_kernel_and_no_copy(rope):
    tensors = on_gpu(rope)
    rope(*tensors)
    torch.cuda.synchronize()
    with torch.profiler.profile() as profile:
        rope(*tensors)
        torch.cuda.synchronize()
    on_device = [e.name for e in profile.events() if e.device_type.name == "CUDA"]
    assert len(on_device) == 1 and "forward" in on_device[0]


def test_nothing_synchronises_after_the_first_call(rope):
    rope(*on_gpu(rope))
    positions, q, k = on_gpu(rope, tokens=5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        outputs = rope.rotate_(positions, q.clone(), k.clone())
        rope(positions, q.requires_grad_())[0].backward(q.detach())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_outputs(outputs, rope, positions, q, k)


@pytest.mark.parametrize("method", ["forward", "rotate_"])
def test_a_graph_follows_new_inputs_and_outlives_every_cache(rope, method):
    rope(*on_gpu(rope, tokens=2))
    static, graph = on_gpu(rope), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = getattr(rope, method)(*static)
    launch_cache.forget_calls()
    gc.collect()
    for _ in range(4):  # These would be given the memory of freed frequencies.
        other = Rotary(rope.spec.replace(inv_freq=frequencies(64, next(_BASES))))
        other(*on_gpu(other))
    fresh = on_gpu(rope, seed=1)
    for x, values in zip(static, fresh, strict=True):
        x.copy_(values)
    graph.replay()
    assert_outputs(outputs, rope, *fresh)


def test_a_first_call_cannot_be_captured(rope):
    tensors = on_gpu(rope)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensors[1].mul_(1)
        with pytest.raises(RopeError, match="Call the layer once"):
            rope(*tensors)
    assert_outputs(rope(*tensors), rope, *tensors)


@pytest.mark.parametrize("early", ["0", "1"])
def test_a_graph_holds_the_fused_step_and_skips_slots_past_the_end(rope, monkeypatch, early):
    monkeypatch.setenv("ROPECORE_EARLY_LAUNCH", early)
    norm = make_norm(*NORMS["rms"], 128, dtype=torch.bfloat16, device="cuda")
    static, v = on_gpu(rope), on_gpu(rope, seed=2)[2]
    slots, caches = torch.arange(33, device="cuda"), v.new_zeros(2, 33, 8, 128)
    write, graph = KVWrite(slots, caches[0, :32], v, caches[1, :32]), torch.cuda.CUDAGraph()
    rope.rotate_(*static, norm=norm, write=write)
    with torch.cuda.graph(graph):
        rope.rotate_(*static, norm=norm, write=write)
    fresh = on_gpu(rope, seed=1)
    for x, values in zip(static, fresh, strict=True):
        x.copy_(values)
    graph.replay()
    for got, expected in zip(static[1:], exact(rope.spec, *fresh, norm), strict=True):
        assert_rounded_once(got, expected)
    assert_same_bits(caches[:, :32], torch.stack([static[2], v])[:, :32])
    assert not caches[:, 32].any()


@pytest.mark.parametrize("ntk", [None, DynamicNTK(200, 2.0)])
def test_a_graph_chooses_the_frequencies_of_each_replay(ntk):
    rope, graph = Rotary(STEPPED.replace(dynamic_ntk=ntk)), torch.cuda.CUDAGraph()
    positions, q, k = on_gpu(rope)
    rope(positions, q, k)
    with torch.cuda.graph(graph):
        outputs = rope(positions, q, k)
    for _ in range(2):
        graph.replay()
        assert_outputs(outputs, rope, positions, q, k)
        positions %= 100


@pytest.mark.slow
def test_reduce_overhead_may_make_the_first_call(rope):
    torch.compiler.reset()
    compiled = torch.compile(lambda *x: rope(*x), fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # It warms up, records, and then replays.
        tensors = on_gpu(rope, seed=seed)
        assert_outputs(compiled(*tensors), rope, *tensors)


def test_a_launch_waits_in_line_on_the_current_stream(rope):
    positions, q, k = on_gpu(rope)
    rope(positions, q, k)
    late = torch.zeros_like(q)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        outputs = rope(positions, late.copy_(q), k)
    torch.cuda.synchronize()
    assert_outputs(outputs, rope, positions, q, k)


def test_tensors_on_another_device_than_the_current(rope):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    for device in ("cuda:1", "cuda:0", "cuda:1"):
        tensors = on_gpu(rope, device=device)
        assert_outputs(rope(*tensors), rope, *tensors)
        assert torch.cuda.current_device() == 0


def test_any_chunking_gives_the_same_bits_in_place(rope):
    positions, q, k = on_gpu(rope, tokens=8192)
    outputs = rope(positions, q, k)
    assert_outputs([x[::97] for x in outputs], rope, positions[:, ::97], q[::97], k[::97])
    for chunk in (8192, 1500, 64):
        copies = q.clone(), k.clone()
        for start in range(0, 8192, chunk):
            part = slice(start, start + chunk)
            rope.rotate_(positions[:, part], *(x[part] for x in copies))
        for x, out in zip(copies, outputs, strict=True):
            assert_same_bits(x, out)


def test_more_tokens_than_a_grid_is_wide_and_more_values_than_32_bits_count(rope):
    tokens = 2**24 + 3
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GiB")
    positions = torch.arange(tokens, device="cuda")
    q = torch.ones(tokens, 128, dtype=torch.bfloat16, device="cuda")
    sample = torch.cat((positions[::4099], positions[-5:]))
    ones = q[sample]
    assert_rotated(rope(positions, q)[0][sample], rope.spec, sample, ones)
    assert_rotated(rope.rotate_(positions, q)[0][sample], rope.spec, sample, ones)
