"""The real pass on real layers' graphs, for what a whole engine on a CPU cannot run.

The graphs are those that Inductor would get. They are interpreted, so no compiler is needed.
"""

import json
import os
import sys
from types import SimpleNamespace

import pytest
import torch
from support.kernel_runs import recorded_launches
from support.tiny_checkpoints import TEXT

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROPECORE_TEST_VLLM_ENGINE"), reason="run `make test-vllm-engine`"
)
HEADS, KV_HEADS, SIZE, PAGE = 4, 2, 64, 32
WIDTHS = [HEADS * SIZE, KV_HEADS * SIZE, KV_HEADS * SIZE]
SECTIONS = {"mrope_section": [12, 10, 10], "mrope_interleaved": True}


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config
    from vllm.distributed import init_distributed_environment, initialize_model_parallel

    folder = tmp_path_factory.mktemp("fusion")
    config = TEXT | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
        init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        initialize_model_parallel()
    return folder


@pytest.fixture
def config(model_folder, monkeypatch):
    """As on a GPU, IR ops stay whole in the graph."""
    from vllm import ir
    from vllm.config import ModelConfig, VllmConfig, set_current_vllm_config
    from vllm.model_executor.layers import rotary_embedding

    monkeypatch.setattr("vllm.model_executor.models.registry._run_in_subprocess", lambda f: f())
    # Triton's interpreter runs vLLM's GPU write, which asks this.
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    settings = ModelConfig(model=str(model_folder), skip_tokenizer_init=True, dtype="float32")
    config = VllmConfig(model_config=settings)
    config.compilation_config.ir_enable_torch_wrap = True
    rotary_embedding._ROPE_DICT.clear()
    torch.compiler.reset()
    torch.manual_seed(0)
    with set_current_vllm_config(config), ir.enable_torch_wrap(True), torch.no_grad():
        yield config


class Layer(torch.nn.Module):
    """vLLM's own parts, with room for what models do between them."""

    def __init__(self, norm=None, before=None, after=None, rope=None, cache_dtype=None):
        from vllm.config import CacheConfig
        from vllm.model_executor.layers.attention import Attention
        from vllm.model_executor.layers.rotary_embedding import get_rope
        from vllm.v1.attention.backends.triton_attn import TritonAttentionBackend

        super().__init__()
        self.before, self.after = before, after
        self.norms = norm and torch.nn.ModuleList(norm(width) for width in WIDTHS[:2])
        self.rotary_emb = get_rope(SIZE, 512, True, {"rope_theta": 100.0} | (rope or {}))
        gpu = {"attn_backend": TritonAttentionBackend, "cache_config": CacheConfig()}
        gpu["cache_config"].cache_dtype = cache_dtype
        options = gpu if cache_dtype else {}
        self.attn = Attention(HEADS, SIZE, 0.125, KV_HEADS, prefix="layers.0.attn", **options)

    def forward(self, positions, qkv):
        q, k, v = qkv.split(WIDTHS, dim=-1)
        if self.norms:
            q, k = (
                norm(x.view(len(x), -1, norm.weight.shape[0])).view(x.shape)
                for norm, x in zip(self.norms, (q, k), strict=True)
            )
        q, k = self.before(q, k) if self.before else (q, k)
        q, k = self.rotary_emb(positions, q, k)
        q, k = self.after(q, k) if self.after else (q, k)
        return self.attn(q, k, v)


def qwen3_attention(rope):
    from vllm.model_executor.models.qwen3 import Qwen3Attention

    parameters = {"rope_theta": 100.0} | rope
    return Qwen3Attention(
        sum(WIDTHS), HEADS, KV_HEADS, parameters, 512, SIZE, 0.37, prefix="layers.0"
    )


def rms(per_head=True, gemma=False, eps=(0.1, 0.1)):
    def make(width):
        from vllm.model_executor.layers.layernorm import GemmaRMSNorm, RMSNorm

        cls = GemmaRMSNorm if gemma else RMSNorm
        return cls(SIZE if per_head else width, eps[WIDTHS.index(width)])

    return make


def prepare(layer, config):
    """Gives it weights, a cache, and an attention whose output is the q that it was given."""
    from vllm.model_executor.layers.linear import LinearBase
    from vllm.model_executor.layers.utils import dispatch_cpu_unquantized_gemm

    for weight in layer.parameters():
        weight.normal_(std=0.05 if weight.ndim > 1 else 1)
    for module in layer.modules():
        if isinstance(module, LinearBase):
            dispatch_cpu_unquantized_gemm(module, remove_weight=False)
    attn, is_float8 = layer.attn, layer.attn.kv_cache_dtype.startswith("fp8")
    attn.isa = "vec"
    attn.kv_cache = torch.zeros(20, KV_HEADS, PAGE, 2 * SIZE, dtype=torch.float32)
    if is_float8:
        attn.kv_cache = attn.kv_cache.to(torch.uint8)
        for scale, value in ((attn._q_scale, 0.25), (attn._k_scale, 0.5), (attn._v_scale, 2.0)):
            scale.fill_(value)
    attn.impl.forward = lambda _, q, *args, output, **kwargs: output.copy_(q.float())
    return layer


def run(call, layer, config, tokens):
    """The output, and the cache."""
    from vllm.forward_context import set_forward_context

    draw = {"generator": torch.Generator().manual_seed(tokens)}
    axes = len(getattr(layer.rotary_emb, "mrope_section", [0]))
    positions = torch.randint(512, (axes, tokens), **draw).squeeze(0)
    slots = torch.randperm(20 * PAGE, **draw)[:tokens]
    slots[0] = -1
    if "CPU" not in layer.attn.attn_backend.get_name():  # The last token is a CUDA graph's padding.
        slots = slots[:-1]
    inputs = torch.randn(tokens, sum(WIDTHS), **draw)
    for tensor, dim in ((positions, positions.ndim - 1), (inputs, 0)):
        torch._dynamo.mark_dynamic(tensor, dim)
    layer.attn.kv_cache.zero_()
    with set_forward_context(None, config, slot_mapping={layer.attn.layer_name: slots}):
        return call(positions, inputs), layer.attn.kv_cache.clone()


def compiled(layer, passes):
    """The layer, and a list that gains the operators of its graph after the passes."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._inductor.decomposition import select_decomp_table
    from torch._inductor.fx_passes.post_grad import remove_noop_ops, view_to_reshape
    from torch._inductor.virtualized import V

    operators = []

    def compiler(module, inputs):
        view_to_reshape(module)
        with V.set_fake_mode(torch._guards.detect_fake_mode(inputs)):
            for each in (*passes[:1], remove_noop_ops, *passes[1:]):
                each(module.graph)
        module.graph.lint()
        module.recompile()
        operators.extend(str(n.target) for n in module.graph.nodes if n.op == "call_function")
        return module

    backend = aot_autograd(fw_compiler=compiler, decompositions=select_decomp_table())
    torch.compiler.reset()
    return torch.compile(layer, backend=backend, fullgraph=True, dynamic=False), operators


def with_ropecore(layer, config, *later_passes):
    from ropecore_hosts.vllm.worker import Start

    config.compilation_config.static_forward_context["layers.0.attn"] = layer.attn
    start = Start(config)
    start.try_layers(layer)
    start.try_caches()
    ours = config.compilation_config.inductor_compile_config.get("post_grad_custom_pre_pass")
    return start, *compiled(layer, [ours or (lambda graph: None), *later_passes])


def assert_fused(layer, config, compare=torch.testing.assert_close):
    counts = (7, 300)  # vLLM's own fusion stops at 256 tokens.
    expected = [run(layer, layer, config, tokens) for tokens in counts]
    start, call, operators = with_ropecore(layer, config)
    for tokens, own in zip(counts, expected, strict=True):
        with recorded_launches() as launches:
            compare(run(call, layer, config, tokens), own, atol=2e-3, rtol=0)
        ((_, layouts),) = launches
        assert layouts.k_cache is not None
    assert operators.count("ropecore_vllm.step.default") == 1
    left = ("norm", "rotary", "cache_update", "mark", "aten.mul", "aten.cat", "clamp", "convert")
    assert not [name for name in operators if any(word in name for word in left)]
    assert start.report().endswith("1 of 1 attention layers.")


@pytest.mark.parametrize("rope", [{}, SECTIONS, {"partial_rotary_factor": 0.5}])
def test_a_models_own_attention_class(rope, config):
    assert_fused(prepare(qwen3_attention(rope), config), config)


@pytest.mark.parametrize("norm", [None, rms(gemma=True), rms(per_head=False)])
@pytest.mark.parametrize("cache_dtype", [None, "auto"])
def test_each_norm_in_each_cache_layout(norm, cache_dtype, config):
    assert_fused(prepare(Layer(norm, cache_dtype=cache_dtype), config), config)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e4m3fnuz])
def test_a_float8_cache_and_query_get_the_platforms_bytes(dtype, config, monkeypatch):
    """The back end's own write stands in plain torch: Triton's interpreter lacks these types."""
    from vllm.model_executor.layers.quantization import input_quant_fp8
    from vllm.platforms import current_platform

    monkeypatch.setattr(type(current_platform), "fp8_dtype", classmethod(lambda cls: dtype))
    monkeypatch.setattr(input_quant_fp8, "_FP8_DTYPE", dtype)
    layer = prepare(Layer(rms(), cache_dtype="fp8"), config)
    group = input_quant_fp8.GroupShape.PER_TENSOR
    layer.attn.query_quant = input_quant_fp8.QuantFP8(True, group, compile_native=False)
    layer.attn.impl.supports_quant_query_input = True

    def write(attn, k, v, cache, slots):
        row = torch.cat([k / attn._k_scale, v / attn._v_scale], -1).to(dtype).view(torch.uint8)
        kept = slots[slots >= 0]
        cache[kept // PAGE, :, kept % PAGE] = row[: len(slots)][slots >= 0]

    def compare(ours, own, **_):
        # A value that falls between two float8 numbers may go either way.
        for found, expected in zip(ours, own, strict=True):
            assert (found != expected).float().mean() < 1e-3
        torch.testing.assert_close(
            *(x[1].view(dtype).float() for x in (ours, own)), atol=0.02, rtol=0.13
        )

    layer.attn.impl.do_kv_cache_update = write
    assert_fused(layer, config, compare)


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"before": lambda q, k: (q.clamp(-1, 1), k.clamp(-1, 1))}, "other arithmetic"),
        ({"norm": rms(), "before": lambda q, k: (2 * q, k)}, "different norms"),
        ({"norm": rms(eps=(0.1, 0.2))}, "different norms"),
        ({"after": lambda q, k: (2 * q, k)}, "more arithmetic after"),
        ({"after": lambda q, k: (q, 2 * k)}, "do not go from a rotation"),
        ({"after": lambda q, k: (q, k.view(-1, SIZE, KV_HEADS).mT.flatten(1))}, "do not go from"),
    ],
)
def test_a_step_that_we_cannot_take_whole_is_compiled_as_without_us(options, reason, config):
    layer = prepare(Layer(**options), config)
    stock, stock_operators = compiled(layer, [lambda graph: None])
    expected = run(stock, layer, config, 7)
    start, call, operators = with_ropecore(layer, config)
    with recorded_launches() as launches:
        torch.testing.assert_close(run(call, layer, config, 7), expected, atol=0, rtol=0)
    assert not launches and operators == stock_operators
    assert "0 of 1" in start.report() and reason in start.report()


def test_a_back_end_with_another_layout_writes_its_own_cache(config):
    layer = prepare(Layer(rms()), config)
    write = layer.attn.impl.do_kv_cache_update
    layer.attn.impl.do_kv_cache_update = lambda attn, k, v, *rest: write(attn, v, k, *rest)
    expected = run(layer, layer, config, 7)
    start, call, _ = with_ropecore(layer, config)
    torch.testing.assert_close(run(call, layer, config, 7), expected, atol=2e-3, rtol=0)
    assert "0 of 1" in start.report() and "writes it itself" in start.report()


def test_a_cache_of_another_type_is_left_alone(config):
    layer = prepare(Layer(rms()), config)
    layer.attn.kv_cache_dtype = "int8_per_token_head"
    start, call, operators = with_ropecore(layer, config)
    layer.attn.impl.do_kv_cache_update = lambda *args: None
    run(call, layer, config, 7)
    assert not [name for name in operators if "ropecore" in name]
    assert "cannot write a cache of int8_per_token_head" in start.report()


def test_vllms_own_fusion_still_matches(config, monkeypatch):
    """It is for ROCm only, so the back end is told to accept it."""
    # This module names operators that only a GPU's build has. The pass needs its sample tensors.
    samples = SimpleNamespace(
        empty_bf16=lambda *shape: torch.empty(shape),
        empty_fp32=lambda *shape: torch.empty(shape),
        empty_i64=lambda *shape: torch.empty(shape, dtype=torch.long),
    )
    monkeypatch.setitem(sys.modules, "vllm.compilation.passes.fusion.rms_quant_fusion", samples)
    from vllm.compilation.passes.fusion import qk_norm_rope_kvcache_fusion as theirs
    from vllm.compilation.passes.utility.noop_elimination import NoOpEliminationPass
    from vllm.compilation.passes.utility.scatter_split_replace import ScatterSplitReplacementPass
    from vllm.compilation.passes.utility.split_coalescing import SplitCoalescingPass

    layer = qwen3_attention({})
    layer.q_norm.variance_epsilon = layer.k_norm.variance_epsilon = 1e-6
    prepare(layer, config)
    config.compilation_config.pass_config.fuse_qk_norm_rope_kvcache = True
    layer.attn.impl.fused_qk_norm_rope_kvcache_supported = lambda: True
    layer.attn.impl.do_qk_norm_rope_kvcache_update = lambda *args, **kwargs: None
    config.model_config.dtype = torch.bfloat16  # It has no patterns for float32.
    pattern = theirs.QkNormRopeKvCachePattern  # Its float8 forms need ROCm's operators.
    register = pattern.register
    monkeypatch.setattr(pattern, "register", lambda p, to: p.quant_query or register(p, to))
    own = theirs.QkNormRopeKvCacheFusionPass(config)
    first = NoOpEliminationPass, SplitCoalescingPass, ScatterSplitReplacementPass
    start, call, _ = with_ropecore(layer, config, *(each(config) for each in first), own)
    run(call, layer, config, 7)
    assert own.matched_count == 1
    assert "vLLM's own fuse_qk_norm_rope_kvcache is on" in start.report()
