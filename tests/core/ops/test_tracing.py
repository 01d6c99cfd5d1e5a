"""The operator under opcheck, torch.compile, torch.export and make_fx."""

import io

import pytest
import torch
from support.float64 import assert_rotated
from support.rotations import AWKWARD, STEPPED, assert_same_bits, inputs, normal, split_fused
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from ropecore import Rotary
from ropecore.spec import DynamicNTK, encode

both_kinds_of_spec = pytest.mark.parametrize(
    "spec", [AWKWARD, STEPPED], ids=["fixed", "length-dependent"]
)


@pytest.fixture(scope="module", autouse=True)
def fresh_compiler():
    """The graphs hold only the operator, so every back end may reuse them."""
    torch.compiler.reset()


def assert_layer(call, spec, device, *tokens):
    positions, q, k = inputs(spec, *tokens, device=device, seed=sum(tokens))
    for out, x in zip(call(positions, q, k), (q, k), strict=True):
        assert_rotated(out, spec, positions, x)


@both_kinds_of_spec
def test_opcheck(device, spec):
    positions, q, k = inputs(spec, 1, 2, device=device)
    q = q.transpose(1, 2).contiguous().transpose(1, 2).requires_grad_()
    peak = positions.max() if spec.depends_on_length else None
    results = torch.library.opcheck(
        torch.ops.ropecore.rotate, (positions, q, k, encode(spec), peak, False)
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.slow
@both_kinds_of_spec
def test_compile_with_dynamic_shapes(device, spec):
    rope = Rotary(spec)
    compiled = torch.compile(lambda *x: rope(*x), fullgraph=True, dynamic=True)
    assert_layer(compiled, spec, device, 5)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_layer(compiled, spec, device, 7)


@pytest.mark.slow
def test_compile_forward_and_backward_with_heads_first(device):
    rope = Rotary(AWKWARD)
    compiled = torch.compile(lambda *x: rope(*x, heads_first=True), fullgraph=True, dynamic=True)
    positions, *data = inputs(AWKWARD, 2, 4, device=device)
    data = [x.transpose(1, 2) for x in data]
    leaves = [x.clone().requires_grad_() for x in data]
    outputs = compiled(positions, *leaves)
    for x, out, grad in zip(data, outputs, torch.autograd.grad(outputs, leaves, data), strict=True):
        assert_rotated(out, AWKWARD, positions, x, heads_first=True)
        assert_rotated(grad, AWKWARD, positions, x, heads_first=True, transpose=True)


@pytest.mark.slow
@pytest.mark.parametrize("views", ["inside", "outside"])
def test_compile_in_place_on_a_fused_projection(device, views):
    """k starts at a storage offset, which a compiler can lose."""
    rope = Rotary(AWKWARD)
    if views == "inside":
        call = torch.compile(
            lambda positions, qkv: rope.rotate_(positions, qkv[:, :36], qkv[:, 36:60]),
            fullgraph=True,
            dynamic=True,
        )
    else:
        compiled = torch.compile(lambda *x: rope.rotate_(*x), fullgraph=True, dynamic=True)

        def call(positions, qkv):
            compiled(positions, *split_fused(qkv, 12))

    for tokens in (5, 7):
        positions = inputs(AWKWARD, tokens, device=device)[0]
        qkv = normal(tokens, 84, device=device)
        before = qkv.clone()
        call(positions, qkv)
        assert_rotated(qkv[:, :60], AWKWARD, positions, before[:, :60])
        assert_same_bits(qkv[:, 60:], before[:, 60:])


@both_kinds_of_spec
@pytest.mark.parametrize("strict", [False, True])
def test_export_survives_saving_and_takes_other_lengths(device, spec, strict):
    tokens = torch.export.Dim("tokens")
    positions, q, k = inputs(spec, 5, device=device)
    shapes = ({1: tokens}, {0: tokens}, {0: tokens})
    file = io.BytesIO()
    program = torch.export.export(
        Rotary(spec), (positions % 50, q, k), dynamic_shapes=shapes, strict=strict
    )
    torch.export.save(program, file)
    assert_layer(torch.export.load(file).module(), spec, device, 7)


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_records_the_rotation(device, mode):
    rope = Rotary(AWKWARD)
    example = inputs(AWKWARD, 5, device=device)
    graph = make_fx(lambda *x: rope(*x), tracing_mode=mode)(*example)
    assert_layer(graph, AWKWARD, device, 7 if mode == "symbolic" else 5)


def test_make_fx_records_a_rotation_in_place(device):
    rope = Rotary(AWKWARD)
    graph = make_fx(lambda *x: rope.rotate_(*x))(*inputs(AWKWARD, 2, device=device))
    positions, *data = inputs(AWKWARD, 2, device=device, seed=1)
    changed = [x.clone() for x in data]
    graph(positions, *changed)
    for out, x in zip(changed, data, strict=True):
        assert_rotated(out, AWKWARD, positions, x)


def test_subclasses_see_the_operator(device):
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    positions, q, k = inputs(AWKWARD, 2, device=device)
    out, _ = Rotary(AWKWARD)(positions, q.as_subclass(Watched), k)
    assert torch.ops.ropecore.rotate.default in seen
    assert_rotated(out.as_subclass(torch.Tensor), AWKWARD, positions, q)


def _by_jvp(function, x, vector):
    return torch.func.jvp(function, (x,), (vector,))[1]


def _by_dual(function, x, vector):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, vector))).tangent


def _by_grad(function, x, vector):
    return torch.func.grad(lambda y: (function(y) * vector).sum())(x)


@pytest.mark.parametrize("derive", [_by_jvp, _by_dual, _by_grad])
@pytest.mark.parametrize("tracer", ["eager", "aot_eager", "export"])
def test_derivatives_of_traced_code(derive, tracer):
    positions, q, k = inputs(STEPPED, 3)
    rope, vector = Rotary(STEPPED), normal(*q.shape, seed=5)
    if tracer == "export":
        rope = torch.export.export(rope, (positions, q, k)).module()

    def derivative(x, vector):
        return derive(lambda y: rope(positions, y, k)[0], x, vector)

    if tracer != "export":
        torch.compiler.reset()
        derivative = torch.compile(derivative, backend=tracer, fullgraph=True)
    assert_rotated(derivative(q, vector), STEPPED, positions, vector, transpose=derive is _by_grad)


class CosSin(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rope = Rotary(AWKWARD.replace(dynamic_ntk=DynamicNTK(16, 2.0)))

    def forward(self, positions):
        return self.rope.cos_sin(positions)


TRACERS = {
    "compile": lambda f, _: torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True),
    "export": lambda f, example: torch.export.export(f, (example,)).module(),
    "jit": lambda f, example: torch.jit.trace(f, (example,)),
    "vmap": lambda f, _: lambda positions: [x[0] for x in torch.vmap(f)(positions[None])],
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace")
@pytest.mark.parametrize("tracer", TRACERS)
def test_traced_cos_sin_follows_the_length(tracer):
    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no jit.trace")
    module, long = CosSin(), inputs(AWKWARD, 3)[0].abs() + 100
    traced = TRACERS[tracer](module, long % 10)
    for positions in (long % 10, long):
        torch.testing.assert_close(tuple(traced(positions)), module(positions))


def test_length_dependent_cos_sin_on_the_meta_device():
    cos, _ = CosSin()(torch.arange(5, device="meta"))
    assert cos.is_meta and cos.shape == (5, AWKWARD.rotary_dim)


def test_compiled_autograd_tells_specs_apart():
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    for spec in (AWKWARD, AWKWARD.replace(scale=0.5)):
        positions, q, k = inputs(spec, 3)
        loss = Rotary(spec)(positions, q.requires_grad_(), k)[0].sum()
        with torch._dynamo.compiled_autograd._enable(compiler):
            loss.backward()
        assert_rotated(q.grad, spec, positions, torch.ones_like(q), transpose=True)
