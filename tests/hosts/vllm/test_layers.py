"""Layers from vLLM's `get_rope`, with our forward and with their own."""

import copy
import os

import pytest
import torch
from support.kernel_runs import recorded_launches

import ropecore

HEAD = 64
# Whether layers call vLLM's compiled kernels, which only `make test-vllm-engine` builds.
OPS = "all" if os.environ.get("ROPECORE_TEST_VLLM_ENGINE") else "none"
SECTIONS = {"mrope_section": [8, 12, 12]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
LATENT = YARN | {"rope_type": "deepseek_yarn", "mscale": 1.0, "mscale_all_dim": 0.5}
BANDS = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
REPRODUCED = {
    "plain": {},
    "partial": {"partial_rotary_factor": 0.25},
    "sections": SECTIONS,
    "interleaved": {"mrope_section": [12, 10, 10], "mrope_interleaved": True},
    "four sections": {"mrope_section": [8] * 4},
    "partial sections": {"mrope_section": [4, 6, 6], "partial_rotary_factor": 0.5},
    "sections with yarn": SECTIONS | YARN,
    "bailing": SECTIONS | {"rope_type": "bailing_mrope"},
    "yarn": YARN,
    "linear": {"rope_type": "linear", "factor": 3.0},
    "llama3": YARN | BANDS,
    "ntk": {"rope_type": "ntk", "factor": 2.0},
    "ntk alpha": {"rope_type": "dynamic", "alpha": 100.0},
    "dynamic": {"rope_type": "dynamic", "factor": 2.0},
    "proportional": {"rope_type": "proportional", "partial_rotary_factor": 0.25},
    "deepseek": LATENT,
    "deepseek v4": LATENT | {"is_deepseek_v4": True, "rope_dim": 32},
}


@pytest.fixture
def get_rope():
    """Builds a layer as a model would, and starts ropecore on it as a worker would."""
    from vllm.config import CompilationConfig, DeviceConfig, VllmConfig, set_current_vllm_config
    from vllm.model_executor.layers import rotary_embedding

    from ropecore_hosts.vllm.worker import Start

    def make(parameters, neox=True, dtype=torch.float32, factory=None, ops=OPS):
        config = VllmConfig(
            device_config=DeviceConfig("cpu"),
            compilation_config=CompilationConfig(custom_ops=[ops]),
        )
        rotary_embedding._ROPE_DICT.clear()
        with set_current_vllm_config(config):
            if factory:
                layer = factory(HEAD, HEAD, 2048, 1e4, neox, dtype, **parameters)
            else:
                layer = rotary_embedding.get_rope(HEAD, 2048, neox, parameters, dtype)
        start = Start(config)
        start.try_layers(layer)
        (make.reason,) = start.rotations
        return layer

    return make


def arguments(layer, tokens=7, dtype=torch.float32):
    """Positions, and q and k as views of one projection."""
    torch.manual_seed(tokens)
    axes = len(getattr(layer, "mrope_section", [0]))
    positions = torch.randint(2048, (axes, tokens)).squeeze(0)
    q, k, _ = torch.randn(tokens, 6, HEAD).to(dtype).split([4, 1, 1], dim=1)
    return positions, q, k


def assert_rotates_as_vllm(layer, dtype=torch.float32):
    positions, q, k = arguments(layer, dtype=dtype)
    if "Deepseek" not in type(layer).__name__:  # As the models call each.
        q, k = q.flatten(1), k.flatten(1)
    expected = layer.forward_native(positions, q.clone(), k.clone())
    with recorded_launches() as launches:
        found = layer(positions, q, k)
    assert len(launches) == 1
    tolerance = 1e-3 if dtype == torch.float32 else 5e-2
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("neox, dtype", [(True, torch.float32), (False, torch.bfloat16)])
@pytest.mark.parametrize("name", REPRODUCED)
def test_a_layer_rotates_with_our_kernel(name, neox, dtype, get_rope):
    assert_rotates_as_vllm(get_rope(REPRODUCED[name], neox, dtype), dtype)


def test_a_class_that_a_model_builds_without_get_rope(get_rope):
    from vllm.model_executor.layers.rotary_embedding.ernie45_vl_rope import (
        Ernie4_5_VLRotaryEmbedding,
    )

    # vLLM's own forward_cpu fails for this class.
    sections = {"mrope_section": [11, 11, 10]}
    layer = get_rope(sections, False, factory=Ernie4_5_VLRotaryEmbedding, ops="none")
    assert_rotates_as_vllm(layer)


def test_the_layer_keeps_its_type_and_table(get_rope):
    from vllm.model_executor.layers.rotary_embedding import MRotaryEmbedding

    state = torch.get_rng_state()
    ours = get_rope(SECTIONS, dtype=torch.bfloat16)
    assert torch.equal(state, torch.get_rng_state())
    assert_rotates_as_vllm(copy.deepcopy(ours), torch.bfloat16)
    assert type(ours) is MRotaryEmbedding and not ours.state_dict()
    assert torch.equal(ours.cos_sin_cache, ours._compute_cos_sin_cache().bfloat16())


def test_calls_that_were_not_proved_go_to_vllm(get_rope):
    layer = get_rope(REPRODUCED["deepseek v4"])
    positions, q, k = arguments(layer)
    calls = [
        ((positions, q, k), {"inverse": True}),
        ((positions, q, k, torch.ones_like(positions)), {}),
        ((positions, q[..., :48], k[..., :48]), {}),
    ]
    for args, kwargs in calls:
        with recorded_launches() as launches:
            found = layer(*args, **kwargs)
        assert not launches
        torch.testing.assert_close(found, layer.forward_native(*args, **kwargs), atol=0, rtol=0)


@pytest.mark.parametrize("in_place", [False, True])
def test_arguments_are_overwritten_only_where_vllm_does_so(in_place, get_rope, monkeypatch):
    from vllm.model_executor.layers.rotary_embedding import MRotaryEmbedding

    native = MRotaryEmbedding.forward_native

    def overwriting(self, positions, query, key, offsets=None):
        rotated = native(self, positions, query, key)
        return query.copy_(rotated[0]), key.copy_(rotated[1])

    if in_place:
        monkeypatch.setattr(MRotaryEmbedding, "forward_native", overwriting)
    layer = get_rope(SECTIONS)
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for call in (layer, compiled):
        positions, q, k = arguments(layer)
        before, expected = (q.clone(), k.clone()), native(layer, positions, q, k)
        with recorded_launches() as launches:
            found = call(positions, q, k)
        assert len(launches) == (call is layer)  # The compiler may fuse vLLM's own.
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
        torch.testing.assert_close((q, k), found if in_place else before, atol=0, rtol=0)


@pytest.mark.parametrize(
    "parameters, device, reason",
    [
        ({"rope_type": "mllama4"}, "cpu", "not a row of cos and sin"),
        (SECTIONS, "meta", "meta device"),
    ],
)
def test_a_layer_that_is_left_alone(parameters, device, reason, get_rope):
    with torch.device(device):
        layer = get_rope(parameters)
    assert layer._forward_method.__self__ is layer
    assert type(layer).__name__ in get_rope.reason and reason in get_rope.reason


def test_a_layer_with_learned_frequencies_is_left_alone(get_rope):
    learned = {"num_key_value_heads": 1, "num_inv_freq": 8, "fope_init_factor": 0.5}
    layer = get_rope(learned | {"use_fope": True, "fope_sep_head": True})
    assert layer._forward_method.__self__ is layer
    assert "weights" in get_rope.reason


@pytest.mark.parametrize("fault", ["far positions", "the key", "a small scale"])
def test_a_forward_that_differs_is_noticed(fault, get_rope, monkeypatch):
    from vllm.model_executor.layers.rotary_embedding import MRotaryEmbedding

    native = MRotaryEmbedding.forward_native

    def changed(self, positions, query, key, offsets=None):
        positions = positions.clamp(max=8000) if fault == "far positions" else positions
        q, k = native(self, positions, query, key)
        return q * (1.0001 if fault == "a small scale" else 1), key if fault == "the key" else k

    monkeypatch.setattr(MRotaryEmbedding, "forward_native", changed)
    layer = get_rope(SECTIONS)
    assert layer._forward_method.__self__ is layer and "other results" in get_rope.reason


def test_graphs_that_vllm_compiled_without_us_or_for_other_specs_are_not_reused(monkeypatch):
    from vllm import envs

    from ropecore.integrations.vllm import register
    from ropecore_hosts.vllm import marks

    before = envs.compile_factors()
    monkeypatch.setenv("ROPECORE_VLLM_ROTARY", "1")
    register()
    enabled = envs.compile_factors()
    marks.key_for(ropecore.get_rope(head_dim=HEAD, base=77.0))
    assert before != enabled != envs.compile_factors()
