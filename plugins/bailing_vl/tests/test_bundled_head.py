"""Ling's DSpark head, whose keys in `dspark_config` stand over its target's."""

import pytest

import ropecore

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
TEXT = {"model_type": "bailing_hybrid", "layer_group_size": 4, "rope_theta": 9e5}
VISION = {"model_type": "bailing_moe_v3_vl", "mrope_section": [8, 12, 12], "text_config": TEXT}


def head_spec(target, **own):
    config = target | {"dspark_bundle_format": "namespaced_safetensors"}
    config |= {"dspark_config": {"num_hidden_layers": 2, **own}}
    head = ropecore.load(config, architecture="LingV3ForCausalLMDSparkMLA")
    assert len(head.layers) == 2
    return head.rotary().spec


def test_the_head_has_its_own_width_pairing_and_base():
    spec = head_spec(TEXT, qk_rope_head_dim=4, rope_interleave=False, rope_theta=400.0)
    assert (spec.inv_freq, spec.pairing) == (pytest.approx((1, 0.05)), "half")


@pytest.mark.parametrize(
    ("own", "base", "rope_type"),
    [
        ({}, 9e5, "yarn"),
        ({"rope_scaling": None}, 9e5, "default"),
        ({"rope_parameters": {"rope_theta": 500.0}}, 500, "default"),
    ],
)
def test_the_heads_block_replaces_the_targets(own, base, rope_type):
    scaling = head_spec(TEXT | {"rope_scaling": YARN}, **own).scaling
    assert (scaling.base, scaling.rope_type) == (base, rope_type)


@pytest.mark.parametrize(
    ("own", "axes"),
    [
        ({"rope_theta": 500.0}, 3),
        ({"rope_parameters": {"rope_theta": 500.0}}, 1),
        ({"rope_parameters": {"rope_theta": 500.0, "mrope_section": [12, 10, 10]}}, 3),
    ],
)
def test_the_targets_sections_go_with_its_block(own, axes):
    spec = head_spec(VISION | {"vision_config": {"spatial_merge_size": 2}}, **own)
    assert (spec.scaling.base, spec.num_axes) == (500, axes)
