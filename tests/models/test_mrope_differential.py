"""The rotations of the Qwen2, GLM and M-RoPE types, against transformers' own code."""

import pytest
from support.attention_cases import other_branch, unusual
from support.differential import (
    assert_attends_as_transformers,
    assert_matches_transformers,
    needs_transformers,
    refusal,
    variants,
)

import ropecore

pytestmark = [needs_transformers, pytest.mark.slow]

HALF_OF_128 = {"head_dim": 128, "partial_rotary_factor": 0.5}
# Each type, with the keys without which transformers builds no model that runs.
NEEDS = {
    "qwen2": {},
    "qwen2_moe": {},
    "glm": {},
    "glm4": {},
    "glm4_moe": {"head_dim": 128},
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {"rope_theta": 50000.0, "mrope_section": [24, 20, 20]}
        }
    },
    "cosmos3_edge_text": {},
    "ernie4_5_vl_moe_text": {},
    "glm4v_text": HALF_OF_128,
    "glm4v_moe_text": HALF_OF_128,
    "glm_image_text": HALF_OF_128,
    "glm_ocr_text": {},
    "hunyuan_vl_text": {"head_dim": 128, "rope_parameters": {"mrope_section": [16, 16, 16, 16]}},
    "hy_v4_vl_text": {},
    "neomme": {},
    "paddleocr_vl_text": {},
    "qwen2_vl_text": {},
    "qwen2_5_vl_text": {},
    "qwen2_5_omni_text": {},
    "qwen2_5_omni_talker": {},
    "qwen3_vl_text": {},
    "qwen3_vl_moe_text": {},
    "qwen3_5_text": {},
    "qwen3_5_moe_text": {},
    "qwen3_omni_moe_text": {"head_dim": 128},
    "qwen3_omni_moe_talker_text": {"head_dim": 128, "shared_expert_intermediate_size": 8},
    "qwen3_omni_moe_talker_code_predictor": {},
    "qwen4_text": {},
    "qwen4_moe_text": {},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 256,
        "indexer_budget": 64,
        "indexer_compress_ratio": 4,
    },
}
UNSCALED = {"cosmos3_edge_text", "ernie4_5_vl_moe_text"}  # transformers refuses to scale them.
WITHOUT_SECTIONS = {
    "qwen2",
    "qwen2_moe",
    "glm",
    "glm4",
    "glm4_moe",
    "neomme",
    "cohere_compass_text",
    "qwen3_omni_moe_talker_code_predictor",
}


def with_other_sections(config):
    """Uneven sections for the doubled head. Some models need the spatial two to be equal."""
    block = config["rope_parameters"]
    if "mrope_section" not in block and config["model_type"] not in WITHOUT_SECTIONS:
        head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        pairs = int(head * block.get("partial_rotary_factor", 1)) // 2
        block["mrope_section"] = (
            [10, 10, pairs - 20] if "ernie" in config["model_type"] else [pairs - 16, 10, 6]
        )
    if "indexer_head_dim" in config:
        config["indexer_head_dim"] *= 2
    if config["model_type"] in UNSCALED:
        config["rope_parameters"] = {key: block[key] for key in ("rope_theta", "mrope_section")}


@pytest.mark.parametrize("model_type", NEEDS)
def test_rotation(model_type):
    configs = variants(model_type, **NEEDS[model_type])
    with_other_sections(configs["changed"])
    for name, config in configs.items():
        print(name)
        assert any(assert_matches_transformers(config).layers)


@pytest.mark.parametrize("model_type", NEEDS)
def test_attention(model_type, tmp_path):
    config = {"model_type": model_type, "num_hidden_layers": 4, **NEEDS[model_type]}
    config = other_branch(config | unusual(model_type))
    assert_attends_as_transformers(config, tmp_path)
    assert bool(refusal(ropecore.load(config))) == (model_type == "neomme")
