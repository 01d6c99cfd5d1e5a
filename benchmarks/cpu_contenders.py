"""ropecore, its peers and the limit, each as a call on the same data."""

from collections.abc import Callable, Sequence

import onnx
import onnxruntime
import torch
import torch._functorch.config
from cpu_cases import HEAD_DIM, SPECS, Case, tensors
from torch import Tensor
from transformers.models.glm.modeling_glm import apply_rotary_pos_emb as apply_adjacent
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb as apply_half

import ropecore

# Returns q and k, or their gradients, in any shape that has the values of [T, H, D].
Call = Callable[[], Sequence[Tensor]]

torch._functorch.config.donated_buffer = False  # Backward runs many times on one graph.


def contenders(case: Case) -> dict[str, Call]:
    """The calls, after checking that all give one result."""
    rope = ropecore.get_rope(head_dim=HEAD_DIM, base=1e6, **SPECS[case.spec])
    positions = torch.randint(100_000, (rope.spec.num_axes, case.tokens))
    q, k = tensors(case)
    # The peers are given their cos and sin for free, and exact.
    cos, sin = rope.cos_sin(positions[:, None], dtype=q.dtype, per_pair=True)
    table = [torch.cat([x, x], -1) for x in (cos, sin)]
    apply = apply_adjacent if rope.spec.pairing == "adjacent" else apply_half
    torch.compiler.reset()

    def stock(function: Callable) -> Callable:
        return lambda q, k: function(q, k, *table)

    functions = {
        "transformers": stock(apply),
        "compiled": stock(torch.compile(apply, dynamic=False)),
        "ropecore": lambda q, k: rope(positions[:, None], q, k, heads_first=True),
    }
    views = [x.transpose(0, 1)[None] for x in (q, k)]
    prepare = _backward if case.call == "backward" else _forward
    calls = {name: prepare(function, views) for name, function in functions.items()}
    results = {name: [x[0].transpose(0, 1) for x in call()] for name, call in calls.items()}
    if case.dtype != "bf16":  # ONNX Runtime has none.
        calls["onnxruntime"] = _onnxruntime(rope.spec, q, k, cos, sin)
        results["onnxruntime"] = [x.view(case.tokens, -1, HEAD_DIM) for x in calls["onnxruntime"]()]
    if case.call == "in place":
        calls["ropecore"] = lambda: rope.rotate_(positions, q, k)
        results["ropecore"] = calls["ropecore"]()
        # The same bytes, but contiguous: torch is slow over strided ones.
        q_flat, k_flat = q.contiguous(), k.contiguous()
        calls["limit"] = lambda: (q_flat.neg_(), k_flat.neg_())
    else:
        calls["limit"] = lambda: (q.clone(), k.clone())
    for name, result in results.items():
        for got, want in zip(result, results["ropecore"], strict=True):
            error = (got - want).abs().max().item()
            assert error <= 16 * torch.finfo(q.dtype).eps, f"{name} differs by {error}"
    return calls


def _forward(function: Callable, inputs: list[Tensor]) -> Call:
    return lambda: function(*inputs)


def _backward(function: Callable, inputs: list[Tensor]) -> Call:
    leaves = [x.detach().requires_grad_() for x in inputs]
    outputs = function(*leaves)
    return lambda: torch.autograd.grad(outputs, leaves, inputs, retain_graph=True)


def _onnxruntime(spec: ropecore.RotarySpec, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Call:
    """One graph with a RotaryEmbedding node for q and for k, bound to buffers made beforehand."""
    inputs = {"q": q.flatten(1)[None], "k": k.flatten(1)[None], "cos": cos, "sin": sin}
    outputs = {f"{name}_out": torch.empty_like(inputs[name]) for name in "qk"}
    element = onnx.helper.np_dtype_to_tensor_dtype(q.numpy().dtype)
    nodes = [
        onnx.helper.make_node(
            "RotaryEmbedding",
            [name, "cos", "sin"],
            [f"{name}_out"],
            num_heads=x.shape[1],
            interleaved=int(spec.pairing == "adjacent"),
            rotary_embedding_dim=spec.rotary_dim,
        )
        for name, x in (("q", q), ("k", k))
    ]
    ends = (
        [onnx.helper.make_tensor_value_info(name, element, x.shape) for name, x in side.items()]
        for side in (inputs, outputs)
    )
    model = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(nodes, "rope", *ends),
        opset_imports=[onnx.helper.make_opsetid("", 23)],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for bind, side in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, x in side.items():
            side[name] = x.contiguous()
            bind(name, "cpu", 0, element, tuple(x.shape), side[name].data_ptr())

    def call(keep_alive: object = inputs) -> Sequence[Tensor]:
        session.run_with_iobinding(binding)
        return tuple(outputs.values())

    return call
