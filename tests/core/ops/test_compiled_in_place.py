"""In-place calls in compiled code: right for every view, and no copies of the usual ones."""

import io
from contextlib import nullcontext

import pytest
import torch
from support.kernel_runs import recorded_launches
from support.rotations import AWKWARD, assert_same_bits, inputs, normal, plain
from torch._inductor.utils import run_and_get_code

from ropecore import KVWrite, QKNorm, Rotary, TensorError
from ropecore.kernels.operands import Operands, Options
from ropecore.ops import operators
from ropecore.spec import encode

ROPE, WEIGHT = Rotary(plain(16)), normal(16)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def step(positions, q, k, v, k_cache, v_cache, **scales):
    write = KVWrite(positions, k_cache, v, v_cache, **scales)
    ROPE.rotate_(positions, q, k, norm=QKNorm(WEIGHT, WEIGHT), write=write)


def fused_projection(positions, qkv, kv):
    step(positions, *qkv.split([4, 2, 2], 1), *kv.unbind())


def flat_projection(positions, qkv, kv):
    step(positions, *qkv.flatten(1).split([64, 32, 32], 1), *kv.unbind())


def plain_rotation(positions, qkv, kv):
    ROPE.rotate_(positions, qkv[:, :4], qkv[:, 4:6])


def shift(positions, qkv, kv):
    ROPE.shift_(positions, positions + 5, kv[1], slots=positions)


def stacked_projection(positions, qkv, kv):
    """The offsets follow the token count."""
    q, k, v, _ = (qkv.view(-1, 4, 2, 16).transpose(0, 1).contiguous() * 2).unbind()
    step(positions, q, k, v, *kv.unbind())
    return q + k


def cloned_slices(positions, qkv, kv):
    """Inductor drops these clones, and the operator then meets the slices themselves."""
    q, both = kv[1, 1].clone(), kv[1, 2].clone()
    ROPE.rotate_(positions[:4], q)
    ROPE.rotate_(positions[:4], both[:, :1], both[:, 1:])
    return q + both


def old_values_still_needed(positions, qkv, kv):
    before = qkv.clone(), kv.clone()
    fused_projection(positions, qkv, kv)
    return (qkv - before[0])[:3] + (kv - before[1]).flatten()[-384:].view(3, 8, 16)


def transposed_intermediate(positions, qkv, kv):
    x = (qkv.transpose(0, 1) * 2).detach()
    ROPE.rotate_(positions, x[1:4], x[5:], heads_first=True)
    return x.transpose(0, 1) + 0


def float8_view_of_bytes(positions, qkv, kv):
    caches = kv.view(torch.float8_e4m3fn)[..., :16].unbind()
    step(positions, *qkv.split([4, 2, 2], 1), *caches, k_scale=0.5, v_scale=WEIGHT[:2].abs())


def assert_as_eager(compiled, function, tokens, mark=False, layer=0):
    results = []
    for call in (function, compiled):
        positions, qkv, kv = torch.arange(tokens), normal(tokens, 8, 16), normal(2, 2, 3, 4, 2, 16)
        for x in (positions, qkv) if mark else ():
            torch._dynamo.mark_dynamic(x, 0)
        results.append([call(positions, qkv, kv[layer]), qkv, kv])
    for got, expected in zip(*results, strict=True):
        if expected is not None:
            assert_same_bits(got, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "mode"),
    [
        (fused_projection, torch.no_grad),
        (fused_projection, torch.inference_mode),
        (flat_projection, torch.inference_mode),
        (plain_rotation, torch.no_grad),
    ],
)
def test_constant_offsets_add_no_copy(function, mode):
    compiled = torch.compile(function, fullgraph=True)
    with mode():
        _, (code,) = run_and_get_code(assert_as_eager, compiled, function, 5, mark=True)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_as_eager(compiled, function, 7, mark=True)
    call = code[
        code.index("def call(") : code.index(
            "def get_args" if "def get_args" in code else "def bench"
        )
    ]
    assert "update_bases_" in call and "empty_strided" not in call and "cpp_fused" not in call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "dynamic", "mark", "layer", "mode"),
    [
        (fused_projection, True, False, 1, torch.no_grad),
        (fused_projection, None, False, 1, torch.inference_mode),
        (stacked_projection, None, True, 0, torch.no_grad),
        (stacked_projection, True, False, 0, torch.inference_mode),
        (float8_view_of_bytes, None, True, 0, torch.no_grad),
        (float8_view_of_bytes, None, False, 1, torch.inference_mode),
        (cloned_slices, None, False, 0, torch.no_grad),
        (cloned_slices, True, False, 1, torch.inference_mode),
        (old_values_still_needed, True, False, 1, torch.no_grad),
        (transposed_intermediate, True, False, 0, torch.no_grad),
        (shift, True, False, 1, torch.no_grad),
    ],
)
def test_other_views_are_right(function, dynamic, mark, layer, mode):
    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic)
    refused = function is float8_view_of_bytes and layer and torch.__version__ < "2.13"
    with mode(), pytest.raises(Exception, match="or later") if refused else nullcontext():
        for tokens in (5, 7):
            assert_as_eager(compiled, function, tokens, mark, layer)


def test_an_exported_step_is_one_launch_at_any_length():
    class Step(torch.nn.Module):
        def forward(self, positions, qkv, kv):
            fused_projection(positions, qkv, kv)
            return qkv.sum()

    tokens, file = torch.export.Dim("tokens"), io.BytesIO()
    example = torch.arange(5), normal(5, 8, 16), normal(2, 3, 4, 2, 16)
    shapes = ({0: tokens}, {0: tokens}, None)
    torch.export.save(torch.export.export(Step(), example, dynamic_shapes=shapes), file)
    with recorded_launches() as launches:
        assert_as_eager(torch.export.load(file).module(), Step(), 7)
    assert len(launches) == 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("tracked", [False, True])
def test_a_tensor_that_overlaps_itself_is_refused(dynamic, tracked):
    memory = normal(3, 24).requires_grad_(tracked) * 1
    before = memory.clone()
    with pytest.raises(Exception, match="share memory"):
        call = torch.compile(lambda p, x: ROPE.rotate_(p, x.unfold(1, 16, 8)), dynamic=dynamic)
        call(torch.arange(3), memory)
    assert_same_bits(memory, before)


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_graph_for_other_batches_refuses_three_rows_for_three_axes(dynamic):
    rope, (positions, q, _) = Rotary(AWKWARD), inputs(AWKWARD, 4, 5)
    call = torch.compile(lambda p, q: rope(p, q)[0], backend="eager", dynamic=dynamic)
    for rows in (4, 2):
        assert_same_bits(call(positions[0, :rows], q[:rows]), rope(positions[:1], q)[0][:rows])
    with pytest.raises(TensorError, match=r"Pass \[1, 3, T\]"):
        call(positions[0, :3], q[:3])


def test_a_base_whose_strides_the_compiler_changed():
    positions, qkv = torch.arange(3), normal(3, 8, 16)
    base = qkv.transpose(0, 1).contiguous().transpose(0, 1)
    numbers = []
    for operand, head in ((1, 0), (2, 4)):
        numbers += [operand, 1, 3, 0, 64 * head, 3, 2, 16, *qkv.stride(), *qkv.stride()]
    operators.MUTATING[0][1](Options(encode(ROPE.spec)), Operands(positions, base), numbers)
    ROPE.rotate_(positions, qkv[:, :2], qkv[:, 4:6])
    assert_same_bits(base, qkv)


@pytest.mark.slow
@pytest.mark.parametrize("interleaved", [False, True])
def test_each_layers_views_of_one_cache_write_into_that_layer(interleaved):
    """Interleaved inputs are merged by torch, which then forgets their offsets."""
    compiled, results = torch.compile(step, fullgraph=True), []
    for call in (step, compiled):
        qkv, kv = normal(3, 5, 8, 16), torch.zeros(3, 2, 2, 4, 2, 16)
        for layer in range(3):
            q, k, v = qkv[layer].split([4, 2, 2], 1)
            views = (q, k, v) if interleaved else (q.clone(), k.clone(), v.clone())
            stance = "default" if interleaved or layer == 0 else "fail_on_recompile"
            with torch.compiler.set_stance(stance):
                call(torch.arange(5), *views, *kv[layer].unbind(int(interleaved)))
        results.append((qkv, kv))
    for got, expected in zip(*results, strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize("tracked", [False, True])
def test_operands_that_overlap_each_other_are_refused_even_where_they_are_copied(tracked):
    def overlapping(positions, x):
        x = x * 1 if tracked else x
        ROPE.rotate_(positions, x[:, :2], x[:, 1:3])

    memory = normal(2, 4, 6, 16).requires_grad_(tracked)
    with pytest.raises(Exception, match="q and k overlap"):
        torch.compile(overlapping, backend="aot_eager", dynamic=True)(torch.arange(4), memory[1])
    assert_same_bits(memory, normal(2, 4, 6, 16))
