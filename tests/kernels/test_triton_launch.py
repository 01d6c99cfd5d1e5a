"""The launcher's grids, binaries, streams and memory, without a GPU."""

import contextlib
import gc
import threading
import weakref

import pytest
import torch
from support.float64 import assert_rotated
from support.rotations import AWKWARD, SPECS, assert_same_bits, inputs, normal, plain

from ropecore import RopeError, Rotary
from ropecore.kernels import launch_cache
from ropecore.kernels.geometry import describe
from ropecore.kernels.operands import TensorLayout

pytest.importorskip("triton")
from support import absent_gpu

from ropecore.kernels import triton_constants, triton_launch

SPEC = SPECS["half"]


@pytest.fixture
def gpu(monkeypatch):
    with absent_gpu.pretend("sm_90", monkeypatch) as driver:
        yield driver


def grid_for(tokens):
    def described(shape, dtype):
        return TensorLayout(shape, torch.empty(shape, device="meta").stride(), dtype, "cuda")

    q, k = (described((tokens, heads, 128), torch.bfloat16) for heads in (32, 8))
    geometry = describe(SPEC, described((tokens,), torch.int64), q, k, None, False, False)
    return triton_launch.plan(SPEC, geometry)[0]


def test_few_tokens_are_split_over_heads():
    assert [grid_for(n) for n in (1, 2048, 4096)] == [(1, 1, 5), (2048, 1, 2), (4096, 1, 1)]


def test_billions_of_tokens_fit_the_limits_of_a_grid():
    x, y, z = grid_for(2**33 + 1)
    assert 0 <= x * y * z - (2**33 + 1) < y
    assert x * 64 < 2**32 and y < 2**16


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
@pytest.mark.parametrize(("programs", "width"), [(1, 2), (6, 3), (9, 3), (4096, 3)])
def test_any_grid_rotates_every_head_once(backend, monkeypatch, programs, width):
    monkeypatch.setattr(triton_launch, "ENOUGH_PROGRAMS", programs)
    monkeypatch.setattr(triton_launch, "MAX_GRID_WIDTH", width)
    launch_cache.forget_calls()
    positions, q, k = inputs(SPEC, 4, heads=(9, 6))
    q_out, k_out = q.clone(), k.clone()
    Rotary(SPEC).rotate_(positions[:, :3], q_out[:3], k_out[:3])
    for out, x in ((q_out, q), (k_out, k)):
        assert_rotated(out[:3], SPEC, positions[:, :3], x[:3])
        assert_same_bits(out[3], x[3])


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
def test_positions_beyond_the_phase_give_nan(backend):
    out, _ = Rotary(SPEC)(torch.tensor([2.0**62, 2.0**63, -1e30]), normal(3, 128))
    assert out.isnan().sum(1).tolist() == [0, 128, 128]


@pytest.mark.slow
def test_a_repeated_call_skips_the_look_up_and_launches_the_same(gpu, monkeypatch):
    positions, q, k = inputs(SPEC, 3, dtype=torch.bfloat16)
    Rotary(SPEC).rotate_(positions, q, k)
    monkeypatch.setattr(triton_launch.triton_kernel.rotate, "run", None)
    Rotary(SPEC).rotate_(positions, q, k)
    first, second = gpu.launches
    assert first == second
    assert first.values[:5] == [x.data_ptr() for x in (positions, q, k, q, k)]


@pytest.mark.slow
def test_one_binary_serves_every_length_batch_and_head_count(gpu):
    for *tokens, q_heads, k_heads in [(1, 32, 8), (16, 1, 1), (17, 16, 2), (2, 5, 7, 1)]:
        positions, q, k = inputs(SPEC, *tokens, heads=(q_heads, k_heads), dtype=torch.bfloat16)
        Rotary(SPEC).rotate_(torch.cat((positions, positions), -1)[..., tokens[-1] :], q, k)
    assert len(gpu.launches) == 4
    assert len({launch.hash for launch in gpu.launches}) == 1


@pytest.mark.slow
def test_an_unaligned_address_never_meets_the_aligned_binary(gpu):
    memory, positions = normal(264, dtype=torch.bfloat16), torch.arange(2)
    for start in (1, 0, 4, 8):
        Rotary(SPEC).rotate_(positions, memory[start : start + 256].view(2, 128))
    first, second, third, fourth = (launch.hash for launch in gpu.launches)
    assert first == third != second == fourth


@pytest.mark.slow
def test_launches_follow_the_tensors_device_and_the_current_stream(gpu):
    rope, tensors = Rotary(SPEC.replace(inv_freq=[0.5] * 64)), inputs(SPEC, 2, dtype=torch.bfloat16)
    for gpu.stream in (7, 8, 7):
        rope.rotate_(*tensors)
    assert [(x.device, x.stream) for x in gpu.launches] == [(None, 7), (None, 8), (None, 7)]
    assert gpu.device == "another device"
    assert gpu.recorded_streams == [7, 8]


@pytest.mark.slow
@pytest.mark.parametrize("captured", [False, True])
def test_frequencies_are_freed_unless_a_graph_holds_their_address(gpu, captured):
    spec = SPEC.replace(inv_freq=[0.25 + captured] * 64)
    for gpu.capturing in (False, captured):
        Rotary(spec).rotate_(*inputs(spec, 2, dtype=torch.bfloat16))
    tensor = weakref.ref(triton_constants.constants_for(spec, torch.device("cpu")).tensor)
    assert gpu.launches[-1].values[5] == tensor().data_ptr()
    launch_cache.forget_calls()
    gc.collect()
    assert (tensor() is not None) == captured


def test_nothing_is_uploaded_during_a_capture(gpu):
    gpu.capturing = True
    with pytest.raises(RopeError, match="Call the layer once before the capture"):
        triton_constants.constants_for(plain(6), torch.device("cuda", 0))


def test_uploads_avoid_the_callers_thread_and_stream(gpu, monkeypatch):
    """So they avoid its memory pool too. This torch may have no CUDA, so the copy goes to meta."""
    used = []

    def use(stream):
        used.append((stream, threading.current_thread() is threading.main_thread()))
        return contextlib.nullcontext()

    monkeypatch.setattr(triton_constants, "_upload_stream", lambda device: "own")
    monkeypatch.setattr(torch.cuda, "stream", use)
    assert triton_constants._upload(torch.ones(2), torch.device("meta")).is_meta
    assert used == [("own", False)]
    with pytest.raises(NotImplementedError, match="meta"):
        triton_constants._upload(torch.ones(2, device="meta"), torch.device("cpu"))


def test_specs_that_differ_only_in_axes_have_their_own_constants():
    specs = (AWKWARD, AWKWARD.replace(axes=[2] * 4), AWKWARD.replace(second_axes=[2] * 4))
    held = [triton_constants.constants_for(spec, torch.device("cpu")) for spec in specs]
    for spec, constants in zip(specs, held, strict=True):
        assert constants.tensor[2:].tolist() == [list(spec.axes), list(spec.second_axes)]
