"""The step's further operands in compiled and exported code, against the eager call."""

import io

import pytest
import torch
from support.rotations import STEPPED, assert_same_bits, inputs, normal

from ropecore import KVWrite, QKNorm, Rotary

ROPE, WEIGHT = Rotary(STEPPED), normal(12)
traced_on_kernels = pytest.mark.parametrize(
    ("tracer", "backend"),
    [
        ("aot_eager", "triton-interpreted"),
        ("export", "native-portable"),
        pytest.param("inductor", "native-portable", marks=pytest.mark.slow),
    ],
    indirect=["backend"],
)


class InPlace(torch.nn.Module):
    def forward(self, positions, qkv, kv):
        q, k, v = qkv.split([4, 2, 2], 1)
        write = KVWrite(positions % 16, kv[0], v, kv[1], v_norm_eps=0.1, v_weight=WEIGHT)
        norm = QKNorm(k_weight=WEIGHT, only="k")
        ROPE.rotate_(positions, q, k, norm=norm, write=write, lengths=positions + 1)
        return q + 1


class IntoOutputs(torch.nn.Module):
    def forward(self, positions, qkv, kv):
        q, k, _ = qkv.split([4, 2, 2], 1)
        caches = kv.view(torch.float8_e4m3fnuz)[..., :12]
        write = KVWrite(positions % 16, caches[0], k, caches[1], 0.5)
        out = torch.empty(q.shape, dtype=torch.float8_e4m3fn), None
        options = {"write": write, "lengths": positions + 1, "q_scale": 0.25}
        return ROPE(positions, q, k, out=out, **options)[0]


def step_inputs(tokens):
    return torch.arange(tokens) * 33, normal(tokens, 8, 12), normal(2, 16, 2, 12)


def traced(tracer, module, example, shapes):
    if tracer != "export":
        torch.compiler.reset()
        return torch.compile(module, backend=tracer, fullgraph=True, dynamic=True)
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, example, dynamic_shapes=shapes), file)
    return torch.export.load(file).module()


@traced_on_kernels
@pytest.mark.parametrize("module", [InPlace(), IntoOutputs()], ids=["in place", "into outputs"])
def test_a_traced_step_has_the_eager_bits(backend, module, tracer):
    tokens = {0: torch.export.Dim("tokens")}
    call = traced(tracer, module, step_inputs(5), (tokens, tokens, None))
    for count in (5, 7):
        ours, eager = step_inputs(count), step_inputs(count)
        for pair in zip((call(*ours), *ours), (module(*eager), *eager), strict=True):
            assert_same_bits(*pair)


class Trained(torch.nn.Module):
    def forward(self, positions, q, k, weight):
        norm = QKNorm(q_weight=weight, only="q")
        return ROPE(positions, q, k, norm=norm, lengths=positions[0] % 200)


@traced_on_kernels
def test_traced_gradients_with_lengths_and_a_norm_on_one_side(backend, tracer):
    positions, q, k = inputs(STEPPED, 5)
    leaves = [x.requires_grad_() for x in (q, k, normal(12))]
    results = []
    for call in (traced(tracer, Trained(), (positions, *leaves), None), Trained()):
        outputs = call(positions, *leaves)
        results.append((*outputs, *torch.autograd.grad(outputs, leaves, (q, k))))
    torch.testing.assert_close(*results)
