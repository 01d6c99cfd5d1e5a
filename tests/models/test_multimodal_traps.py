"""Multimodal configs that look like another model's, and must not be served as that one."""

import pytest

import ropecore

SIZES = {"hidden_size": 256, "num_attention_heads": 4, "num_hidden_layers": 2}
SECTIONS = {"rope_scaling": {"mrope_section": [8, 12, 12]}}


def load(architecture, **config):
    return ropecore.load({"architectures": [architecture], **config})


@pytest.mark.parametrize(
    ("architecture", "config", "message"),
    [
        (
            "InternS1ProForConditionalGeneration",
            {"text_config": SIZES | {"rope_scaling": {"fope_sep_head": True}}},
            "FoPE",
        ),
        ("HfMoondream", {"model_type": "moondream1"}, "Earlier Moondreams"),
        ("UltravoxModel", {"text_model_id": "owner/model"}, "Load that model"),
        ("MiniCPMV", {"version": 4.7, "text_config": SIZES}, "minicpmv4_7"),
        ("DeepseekV41ForCausalLM", {"text_config": SIZES}, "compress_ratios is missing"),
    ],
)
def test_a_config_that_does_not_give_the_rotation_is_refused(architecture, config, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        load(architecture, **config)


@pytest.mark.parametrize("stem", ["OpenCUA", "InternS1Pro", "HYV4Flash"])
def test_the_sections_decide_the_number_of_axes(stem):
    name = f"{stem}ForConditionalGeneration"
    assert ropecore.registry.supports_mrope(name)
    text = SIZES | {"rope_theta": 5e5}
    assert not load(name, text_config=text).supports_mrope
    assert load(name, text_config=text | SECTIONS).num_axes == 3


def test_a_small_deepseek_vl2_pairs_halves_of_its_whole_head():
    language = SIZES | {"model_type": "deepseek_v2", "qk_rope_head_dim": 32}
    latent = load("DeepseekVLV2ForCausalLM", language_config=language).rotary().spec
    language |= {"use_mla": False, "qk_rope_head_dim": 0}
    plain = load("DeepseekVLV2ForCausalLM", language_config=language).rotary().spec
    assert (latent.head_dim, latent.pairing) == (32, "adjacent")
    assert (plain.head_dim, plain.pairing) == (64, "half")


def test_the_original_llava_is_not_read_from_its_text_config():
    stub = {"model_type": "llava", "text_config": {"model_type": "llama"}}
    spec = load("LlavaQwenForCausalLM", **SIZES, **stub, rope_theta=1e6).rotary().spec
    assert (spec.head_dim, spec.scaling.base) == (64, 1e6)


def test_the_first_minicpm_v_is_told_by_its_sizes():
    first = load("MiniCPMV", hidden_size=2304, num_attention_heads=36, query_num=64)
    same = {"model_type": "minicpm", "hidden_size": 2304, "num_attention_heads": 36}
    assert (first.specs, first.layers) == (ropecore.load(same).specs, ropecore.load(same).layers)


def test_ovis_2_5_is_read_from_its_llm_config():
    config = {"model_type": "ovis2_5", "llm_config": {"model_type": "qwen3", "rope_theta": 1e6}}
    assert ropecore.load(config).rotary().spec.scaling.base == 1e6


def test_no_layer_of_glm_5_next_rotates():
    model = load("Glm5NextForConditionalGeneration", text_config={"num_hidden_layers": 2})
    assert model.layers == (None, None)
