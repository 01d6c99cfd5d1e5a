"""The launcher's grids, binaries, streams and memory, without a GPU."""

import contextlib
import gc
import threading
import weakref

import pytest
import torch
from support.backends import interpreted_launcher
from support.float64 import assert_rotated
from support.fused import NORMS, assert_rounded_once, exact, make_norm, parameters_of
from support.rotations import AWKWARD, SPECS, STEPPED, assert_same_bits, inputs, normal, plain

from ropecore import KVWrite, RopeError, RopeWarning, Rotary
from ropecore.kernels import backends, launch_cache
from ropecore.kernels.geometry import describe
from ropecore.kernels.operands import Operands, Options, TensorLayout
from ropecore.spec import DynamicNTK

pytest.importorskip("triton")
from support import absent_gpu

from ropecore.kernels.triton import constants as triton_constants
from ropecore.kernels.triton import forward
from ropecore.kernels.triton import launch as triton_launch

SPEC = SPECS["half"]


@pytest.fixture
def gpu(monkeypatch):
    with absent_gpu.pretend("sm_90", monkeypatch) as driver:
        yield driver


def grid_for(tokens):
    def described(shape, dtype):
        return TensorLayout(shape, torch.empty(shape, device="meta").stride(), dtype, "cuda")

    q, k = (described((tokens, heads, 128), torch.bfloat16) for heads in (32, 8))
    layouts = Operands(described((tokens,), torch.int64), q, k)
    (only,), _ = triton_launch.plan(SPEC, describe(SPEC, Options(""), layouts), None)
    return triton_launch.grid_of(only, tokens), only.warps


def test_one_warp_takes_one_tile_of_eight_heads_at_every_size():
    assert [grid_for(n) for n in (1, 4096)] == [((5, 1, 1), 1), ((5, 4096, 1), 1)]


def test_billions_of_tokens_fit_the_limits_of_a_grid():
    (_, y, z), _ = grid_for(2**31 - 1)
    assert 0 <= y * z - (2**31 - 1) < z
    assert y < 2**16 and z < 2**16


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
@pytest.mark.parametrize("height", [2, 3])
def test_any_grid_rotates_every_head_once(backend, monkeypatch, height):
    monkeypatch.setattr(interpreted_launcher(), "MAX_GRID_HEIGHT", height)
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
    monkeypatch.setattr(forward.forward, "run", None)
    Rotary(SPEC).rotate_(positions, q, k)
    first, second = gpu.launches
    assert first == second
    assert first.values[:3] == [x.data_ptr() for x in (positions, q, k)]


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
    assert (
        gpu.launches[-1].values[forward.forward.arg_names.index("constants")] == tensor().data_ptr()
    )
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
        assert constants.tensor[0, :24].view(2, 3, -1)[:, 2].tolist() == [
            list(spec.axes),
            list(spec.second_axes),
        ]


@pytest.mark.slow
@pytest.mark.parametrize("by_token", [False, True])
def test_frequencies_are_chosen_on_the_device_so_a_graph_can_hold_the_call(
    gpu, monkeypatch, by_token
):
    rope = Rotary(STEPPED.replace(dynamic_ntk=DynamicNTK(200, 2.0)))
    positions, q, k = inputs(STEPPED, 2)
    lengths = positions[0] if by_token else None
    rope.rotate_(positions, q, k, lengths=lengths)
    gpu.capturing = True
    for name in ("item", "tolist"):
        monkeypatch.setattr(torch.Tensor, name, None)
    rope.rotate_(positions.add_(1000), q, k, lengths=lengths)
    assert len(gpu.launches) == 2 and gpu.launches[0].hash == gpu.launches[1].hash


def served(batch, tokens):
    """With strides that follow the counts, and fewer slots than tokens."""
    positions = inputs(STEPPED, batch, tokens)[0]
    q, k, v = normal(3, batch, 2, tokens, 12).unbind()
    write = KVWrite(
        torch.arange(batch * tokens - 1), torch.zeros(99, 2, 12), v, torch.zeros(99, 2, 12)
    )
    lengths = positions[0] // 25
    Rotary(STEPPED).rotate_(positions, q, k, heads_first=True, lengths=lengths, write=write)
    return q, k, write.k_cache, write.v_cache


def trained(batch, tokens):
    positions, q, k = inputs(AWKWARD, batch, tokens)
    norm = make_norm(*NORMS["layer"], 12)
    leaves = [x.requires_grad_() for x in (q, k, *parameters_of(norm))]
    return torch.autograd.grad(Rotary(AWKWARD)(positions, q, k, norm=norm), leaves, (q, k))


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
@pytest.mark.parametrize("call", [served, trained])
def test_new_counts_are_right_with_the_launch_of_their_layout(backend, monkeypatch, call):
    call(2, 2)
    with monkeypatch.context() as patch:
        patch.setattr(launch_cache, "_prepare", None)
        got = call(2, 3)
    monkeypatch.setenv("ROPECORE_BACKEND", "torch")
    torch.testing.assert_close(got, call(2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("call", [served, trained])
def test_new_counts_reach_the_binary_as_if_prepared_for_them(gpu, monkeypatch, call):
    def launches(*counts):
        gpu.launches.clear()
        call(*counts)
        sizes = [[n for n in x.values if type(n) is int and n < 2**20] for x in gpu.launches]
        return sizes, [(x.grid, x.hash) for x in gpu.launches]

    expected = launches(4, 16)
    launch_cache.forget_calls()
    assert launches(2, 3) != expected
    with monkeypatch.context() as patch:
        patch.setattr(launch_cache, "_prepare", None)
        assert launches(4, 16) == expected


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
@pytest.mark.parametrize(
    ("spec", "name", "heads"),
    [
        (plain(72), "rms", (17, 1)),
        (plain(34, 5, offset=3, pairing="adjacent"), "layer", (2, 1)),
        (plain(16, 5), "across", (11, 5)),
        (plain(16, 3), "everything", (10, 3)),
    ],
)
def test_tiles_of_several_blocks(backend, spec, name, heads):
    positions, q, k = inputs(spec, 2, heads=heads)
    norm = make_norm(*NORMS[name], spec.head_dim, heads)
    leaves = [x.requires_grad_() for x in (q, k, *parameters_of(norm))]
    got, expected = Rotary(spec)(positions, q, k, norm=norm), exact(spec, positions, q, k, norm)
    seeds = inputs(spec, 2, heads=heads, seed=1)[1:]
    got += torch.autograd.grad(got, leaves, seeds)
    expected += torch.autograd.grad(expected, leaves, [x.double() for x in seeds])
    for ours, right in zip(got, expected, strict=True):
        assert_rounded_once(ours, right.double())


def test_a_call_that_cannot_be_compiled_takes_the_torch_kernel_with_one_warning(gpu, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("no such architecture")

    monkeypatch.setattr(forward.forward, "run", fail)
    monkeypatch.setattr(backends, "_warned", set())
    with pytest.warns(RopeWarning, match="cannot compile .*no such architecture") as caught:
        for spec in (SPEC, STEPPED):
            positions, q, k = inputs(spec, 2)
            assert_rotated(Rotary(spec)(positions, q, k)[0], spec, positions, q)
    assert len(caught) == 1 and not gpu.launches
