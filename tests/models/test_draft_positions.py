"""An MTP head that has its target's config places media as the target does."""

import pytest

import ropecore

IMAGE = 99
TARGETS = {
    "Qwen3_5MTP": {"model_type": "qwen3_5"},
    "Qwen4ExpMTP": {"model_type": "qwen4_exp", "text_config": {"partial_rotary_factor": 0.25}},
    "GlmOcrMTPModel": {"model_type": "glm_ocr"},
    "BailingMoeV3MTPModel": {
        "model_type": "bailing_moe_v3_vl",
        "mrope_section": [8, 12, 12],
        "text_config": {"num_hidden_layers": 2, "layer_group_size": 2},
    },
    "HYV4MTPModel": {"model_type": "hy_v4_vl"},
    "HYV4DFlyModel": {"model_type": "hy_v4_vl", "dfly_num_hidden_layers": 1},
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_head_has_the_positions_and_the_rotation_of_its_target(name):
    config = TARGETS[name] | {"image_token_id": IMAGE, "vision_config": {"spatial_merge_size": 1}}
    target, head = ropecore.load(config), ropecore.load(config, architecture=name)
    tokens = 8 if name.startswith("HY") else 6  # There, a newline ends each row.
    prompt = {"input_ids": [1, *[IMAGE] * tokens, 2], "image_grid_thw": [[1, 2, 3]]}
    assert head.positions(**prompt).ids.tolist() == target.positions(**prompt).ids.tolist()
    assert len(head.layers) == 1
    assert head.rotary(0).spec == target.rotary(len(target.layers) - 1).spec


@pytest.mark.parametrize(("name", "count"), [("HYV4MTPModel", 1), ("HYV4DFlyModel", 3)])
def test_the_head_of_a_text_model_has_one_axis(name, count):
    config = {"model_type": "hy_v4", "rope_theta": 500.0, "dfly_num_hidden_layers": 3}
    head = ropecore.load(config, architecture=name)
    assert not head.supports_mrope and len(head.layers) == count
    assert head.specs == ropecore.load(config).specs


@pytest.mark.parametrize("name", ["Qwen3_5MTP", "Qwen4ExpMTP"])
def test_a_head_with_neither_sections_nor_vision_has_one_axis(name):
    config = {"architectures": [name], "head_dim": 64, "partial_rotary_factor": 1.0}
    assert not ropecore.load(config).supports_mrope
    assert ropecore.load(
        config | {"rope_parameters": {"mrope_section": [8, 12, 12]}}
    ).supports_mrope


def test_lings_bundled_dspark_head_has_latent_attention_in_every_layer():
    config = {"model_type": "bailing_hybrid", "num_hidden_layers": 4, "layer_group_size": 4}
    config |= {"rope_theta": 500.0, "dspark_config": {"num_hidden_layers": 2}}
    head = ropecore.load(config, architecture="LingV3ForCausalLMDSparkMLA")
    assert head.layers == ("full_attention",) * 2
    assert head.rotary().spec == ropecore.get_rope(head_dim=64, base=500.0, pairing="adjacent").spec
