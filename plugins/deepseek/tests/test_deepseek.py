import math

import pytest

import ropecore

YARN = {"rope_type": "yarn", "factor": 40, "original_max_position_embeddings": 4096}


def test_the_softmax_factor_is_the_attentions_and_not_the_indexers():
    scaling = YARN | {"mscale": 1, "mscale_all_dim": 1}
    model = ropecore.load({"model_type": "deepseek_v32"}, rope_scaling=scaling)
    attention, indexer = model.rotary().spec, model.rotary("indexer").spec
    assert attention.softmax_factor == pytest.approx((1 + 0.1 * math.log(40)) ** 2)
    assert (attention.scale, indexer.scale, indexer.softmax_factor) == (1, 1, 1)


@pytest.mark.parametrize(
    ("key", "value", "spec", "pairing"),
    [
        ("rope_interleave", False, "default", "adjacent"),
        ("indexer_rope_interleave", True, "indexer", "half"),
    ],
)
def test_a_pairing_flag_that_the_model_ignores_is_refused(key, value, spec, pairing):
    config = {"model_type": "deepseek_v32", key: value}
    with pytest.raises(ropecore.ConfigError, match=f"{key} is .* always '{pairing}'"):
        ropecore.load(config)
    assert ropecore.load(config, ignore=[key]).specs[spec].pairing == pairing


@pytest.mark.parametrize("blocks", [None, {"main": {}, "compress": {"rope_type": "default"}}])
def test_v4_scales_only_its_compressing_layers_and_without_a_magnitude(blocks):
    config = {"model_type": "deepseek_v4", "rope_parameters": blocks}
    plain, scaled = ropecore.load(config).specs, ropecore.load(config, rope_scaling=YARN).specs
    assert scaled["main"] == plain["main"]
    assert scaled["compress"].inv_freq[-1] == pytest.approx(160_000 ** (-31 / 32) / 40)
    assert scaled["compress"].scale == 1


def test_v4_refuses_a_base_in_a_flat_block():
    with pytest.raises(ropecore.ConfigError, match="compress_rope_theta, 160000, would be used"):
        ropecore.load({"model_type": "deepseek_v4"}, rope_scaling={"rope_theta": 5e5})


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 7}, "qk_rope_head_dim is 7"),
        ({"model_type": "deepseek_v32", "index_head_dim": 32}, "index_head_dim is 32"),
        ({"model_type": "deepseek_v4", "compress_ratios": [0, 4]}, "compress_ratios has 2"),
        ({"model_type": "deepseek_v4", "layer_types": ["full"]}, "layer_types holds 'full'"),
    ],
)
def test_refusals(config, reason):
    with pytest.raises(ropecore.ConfigError, match=reason):
        ropecore.load(config)
