"""Rules of the engines' text models that no layer of an engine can answer for."""

import math

import pytest

import ropecore

SIZES = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "factor": 2.0}
LATENT = {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "rope_scaling": LINEAR}


def load(name, ignore=(), **keys):
    config = {"architectures": [name], **SIZES, "rope_theta": 10_000.0, **keys}
    written = {key: value for key, value in config.items() if value is not ...}
    return ropecore.load(written, ignore=ignore)


def test_baichuan_13b_has_no_rotary():
    model = load(
        "BaichuanForCausalLM", hidden_size=5120, num_attention_heads=40, model_max_length=99
    )
    assert (model.layers, model.context_length) == ((None, None), 99)


def test_grok_scales_queries_by_the_logarithm_of_the_position():
    model = load("Grok1ForCausalLM", attn_temperature_len=1024)
    assert model.query_scale([0, 1024, 2**15]).tolist() == pytest.approx([1, 1, 1.5])
    assert load("Grok1ForCausalLM", attn_temperature_len=-1).query_scale([5000]) is None


@pytest.mark.parametrize("name", ["LLaDA2MoeModelLM", "BailingMoeV2ForCausalLM"])
def test_two_widths_must_agree_unless_one_is_waived(name):
    both = {"rotary_dim": 8, "partial_rotary_factor": 0.25}
    with pytest.raises(ropecore.ConfigError, match="rotary_dim is 8"):
        load(name, **both)
    assert load(name, ["rotary_dim"], **both).rotary().spec.rotary_dim == 4
    assert load(name, rotary_dim=8).rotary().spec.rotary_dim == 8


def test_plamo_3_makes_yarn_of_its_own_keys():
    keys = {"rope_theta": 500.0, "sliding_window_pattern": 2, "head_dim": 16}
    model = load("Plamo3ForCausalLM", **keys, rope_scaling_factor=4, initial_context_length=64)
    scaled = ropecore.get_rope(head_dim=16, base=500.0, rope_scaling=YARN | {"truncate": False})
    assert model.rotary(0).spec == ropecore.get_rope(head_dim=16).spec
    assert model.rotary(1).spec == scaled.spec
    assert scaled.spec.scale == pytest.approx(1 + 0.1 * math.log(4))


def test_pangu_with_sinks_keeps_the_base_that_vllm_drops():
    keys = {"param_sink_number": 4, "qk_rope_dim": 4, "qk_nope_dim": 12, "rope_theta": 400.0}
    assert load("PanguProMoEV2ForCausalLM", **keys).rotary().spec.inv_freq == (1, 0.05)


def test_a_step_that_the_engines_disagree_on_is_refused_but_the_model_rotates():
    model = load("BailingMoeV2ForCausalLM", use_qk_norm=True, rms_norm_eps=1e-5)
    assert model.rotary().head_dim == 16
    with pytest.raises(ropecore.ConfigError, match="use_rmsnorm"):
        model.attention(0)


@pytest.mark.parametrize(
    ("name", "keys", "reason"),
    [
        ("AliceAIForCausalLM", {}, "layer_types is missing"),
        ("DomynEdgeForCausalLM", {"position_layers": ["rope", "alibi"]}, "position_layers gives"),
        ("Grok1ForCausalLM", {"rope_type": "llama3"}, "rope_type must be one of"),
        ("Grok1ForCausalLM", {"rope_type": "yarn", "rope_scaling": YARN}, "has a scaling too"),
        ("IQuestQ1ForCausalLM", {"num_hybrid_layers_block": 1}, "gives 8 layers, not 2"),
        ("K2HorizonForCausalLM", {"rope_head_dim": 8, "rope_scaling": YARN}, "unrotated pairs"),
        ("PanguProMoEV2ForCausalLM", {"qk_rope_dim": 4}, "kind of attention is unknown"),
        ("Plamo3ForCausalLM", {"rope_theta": ...}, "rope_theta is missing"),
        ("IQuestLoopCoderForCausalLM", {"rope_theta": ...}, "rope_theta is missing"),
        ("BailingMoeV3ForCausalLM", {"rope_theta": ...}, "rope_theta is missing"),
        ("MiniMaxM3SparseForCausalLM", {"head_dim": 16}, "rotary_dim is missing"),
        ("MiniMaxM3SparseForCausalLM", {"rotary_dim": 8}, "head_dim is missing"),
        ("Xing4_0ForCausalLM", LATENT, "must be 'yarn'"),
        ("DeepSeekMTPModel", LATENT, "must be YaRN"),
        ("RicursiveForCausalLM", {"rope_scaling": YARN}, "drops"),
        ("XllmForCausalLM", {"rope_scaling": YARN}, "drops"),
        ("Rnj1ForCausalLM", {"rope_theta": ..., "rope_parameters": {"rope_theta": 5e4}}, "is flat"),
    ],
)
def test_a_config_that_does_not_settle_the_rotation_is_refused(name, keys, reason):
    with pytest.raises(ropecore.ConfigError, match=reason):
        load(name, **keys)
