"""The fused norm under autograd, torch.func, compilers and export."""

import io

import pytest
import torch
from support.fused import NORMS, assert_rounded_once, exact, make_norm, parameters_of
from support.kernel_runs import recorded_launches
from support.rotations import AWKWARD, STEPPED, inputs, normal
from torch.autograd import forward_ad

from ropecore import QKNorm, Rotary
from ropecore.kernels.operands import Norm, Operands, Options
from ropecore.ops import operators
from ropecore.spec import encode


class Normed(torch.nn.Module):
    def __init__(self, spec, name, dtype=torch.float32):
        super().__init__()
        self.rope, self.fields = Rotary(spec), NORMS[name][2]
        norm = make_norm(*NORMS[name], spec.head_dim, dtype=dtype)
        self.own = torch.nn.ParameterDict(
            {
                name: torch.nn.Parameter(x)
                for name, x in norm._asdict().items()
                if torch.is_tensor(x)
            }
        )

    def norm(self):
        return QKNorm(eps=1e-3, **dict(self.own.items()), **self.fields)

    def forward(self, positions, q, k):
        return self.rope(positions, q, k, norm=self.norm())


def assert_trains(call, module, *tokens, parameters=None):
    positions, q, k = inputs(module.rope.spec, *tokens, seed=sum(tokens))
    q, k, seeds = q.requires_grad_(), k.requires_grad_(), [normal(*x.shape, seed=9) for x in (q, k)]
    got, expected = call(positions, q, k), exact(module.rope.spec, positions, q, k, module.norm())
    own = list(module.parameters())
    got += torch.autograd.grad(got, [q, k, *(parameters or own)], seeds)
    expected += torch.autograd.grad(expected, [q, k, *own], [x.double() for x in seeds])
    for ours, right in zip(got, expected, strict=True):
        torch.testing.assert_close(ours, right.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["rms", "everything"])
def test_gradcheck_in_every_mode_and_order(name):
    positions, q, k = inputs(AWKWARD, 1, heads=(2, 1), dtype=torch.float64)
    norm = make_norm(*NORMS[name], 12, (2, 1), torch.float64)
    names = [name for name, x in norm._asdict().items() if torch.is_tensor(x)]

    def call(q, k, *parameters):
        own = norm._replace(**dict(zip(names, parameters, strict=True)))
        return Rotary(AWKWARD)(positions, q, k, norm=own)

    leaves = [x.requires_grad_() for x in (q, k, *parameters_of(norm))]
    options = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(call, leaves, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(call, leaves, check_fwd_over_rev=True, **options)


def test_one_launch_each_way_and_only_the_inputs_are_saved():
    module, (positions, q, k) = Normed(AWKWARD, "layer"), inputs(AWKWARD, 3)
    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x)
    with recorded_launches() as launches, hooks:
        outputs = module(positions, q.requires_grad_(), k)
        torch.autograd.backward(outputs, (q.detach(), k))
    assert [layouts.q_grad is not None for _, layouts in launches] == [False, True]
    assert {x.data_ptr() for x in saved} == {
        x.data_ptr() for x in (positions, q, k, *module.parameters())
    }


def test_a_frozen_side_stays_out_of_the_graph():
    positions, q, k = inputs(AWKWARD, 2)
    norm = QKNorm(normal(12).requires_grad_(), normal(12))
    assert [x.requires_grad for x in Rotary(AWKWARD)(positions, q, k, norm=norm)] == [True, False]


def test_gradients_that_are_expanded_or_lazily_zero():
    module = Normed(AWKWARD, "rms")
    positions, q, k = inputs(AWKWARD, 2)
    for outputs in (module(positions, q, k), exact(AWKWARD, positions, q, k, module.norm())):
        grads = torch.autograd.grad(
            outputs[0].sum() + outputs[1].sgn().sum(), [*module.parameters()]
        )
        module.found = [*getattr(module, "found", []), grads]
    torch.testing.assert_close(*module.found)


def test_in_place_under_autograd():
    module = Normed(AWKWARD, "layer")
    assert_trains(
        lambda p, q, k: module.rope.rotate_(p, q * 1, k * 1, norm=module.norm()), module, 3
    )


@pytest.mark.slow
@pytest.mark.parametrize("spec", [AWKWARD, STEPPED], ids=["fixed", "length-dependent"])
def test_opcheck(spec):
    positions, q, k = inputs(spec, 1, 2)
    peak = positions.max() if spec.depends_on_length else None
    x = Operands(positions, q.requires_grad_(), k, q_weight=normal(12).requires_grad_(), peak=peak)
    x = x._replace(k_bias=normal(2, 12))
    options = Options(encode(spec), norm=Norm(1e-3, "layer", 1.0, False, False))
    x = x._replace(q_grad=normal(*q.shape), k_grad=normal(*k.shape), lengths=positions[0] + 1)
    step = Operands(positions, q.detach(), k, q_out=torch.empty_like(q), k_out=torch.empty_like(k))
    step = step._replace(slots=torch.tensor([1, 0]), k_cache=torch.zeros(3, 2, 12))
    calls = [(each, x) for each in operators.FUNCTIONAL[spec is STEPPED]]
    calls += [(operators.FUNCTIONAL[0][1], x), *((each, step) for _, each in operators.MUTATING)]
    for operator, operands in calls:
        results = torch.library.opcheck(operator.op, (*operator.arguments(options, operands),))
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "backend_name", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_compiled_training_with_dynamic_shapes_keeps_the_fused_backward(backend_name):
    torch.compiler.reset()
    module = Normed(STEPPED, "everything")
    compiled = torch.compile(module, backend=backend_name, fullgraph=True, dynamic=True)
    with recorded_launches() as launches:
        assert_trains(compiled, module, 5)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_trains(compiled, module, 7)
    assert [layouts.q_grad is not None for _, layouts in launches] == [False, True] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_export_survives_saving_and_trains_at_other_lengths(strict):
    module, tokens, file = Normed(AWKWARD, "layer"), torch.export.Dim("tokens"), io.BytesIO()
    shapes = ({1: tokens}, {0: tokens}, {0: tokens})
    program = torch.export.export(module, inputs(AWKWARD, 5), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file)
    loaded = torch.export.load(file).module()
    parameters = [loaded.get_parameter(name) for name, _ in module.named_parameters()]
    assert_trains(loaded, module, 7, parameters=parameters)


def test_transforms():
    module, (positions, q, k) = Normed(AWKWARD, "layer"), inputs(AWKWARD, 2)
    stacked, vector = normal(4, *q.shape), normal(*q.shape, seed=3)

    def ours(x):
        return module(positions, x, k)[0]

    def right(x):
        return exact(AWKWARD, positions, x, k, module.norm())[0].float()

    def per_sample(f):
        return torch.func.grad(lambda x: (f(x) * vector).sum())

    def by_autograd(x):
        return torch.autograd.functional.vjp(right, x, vector)[1]

    assert_rounded_once(
        torch.vmap(ours)(stacked), torch.stack([right(x) for x in stacked]).double()
    )
    torch.testing.assert_close(
        torch.vmap(per_sample(ours))(stacked), torch.stack([*map(by_autograd, stacked)])
    )
    tangent = torch.autograd.functional.jvp(right, q, vector)[1]
    torch.testing.assert_close(torch.func.jvp(ours, (q,), (vector,))[1], tangent)

    def by_dual(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(ours(forward_ad.make_dual(x, vector))).tangent

    torch.compiler.reset()
    torch.testing.assert_close(
        torch.compile(by_dual, backend="aot_eager", fullgraph=True)(q), tangent
    )
