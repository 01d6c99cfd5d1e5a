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
def test_a_pairing_flag_that_the_model_ignores_warns(key, value, spec, pairing):
    with pytest.raises(ropecore.ConfigError, match=f"{key} is .* always '{pairing}'"):
        model = ropecore.load({"model_type": "deepseek_v32", key: value})
    assert model.specs[spec].pairing == pairing


@pytest.mark.parametrize("blocks", [None, {"main": {}, "compress": {"rope_type": "default"}}])
def test_v4_scales_only_its_compressing_layers_and_without_a_magnitude(blocks):
    config = {"model_type": "deepseek_v4", "rope_parameters": blocks}
    plain, scaled = ropecore.load(config).specs, ropecore.load(config, rope_scaling=YARN).specs
    assert scaled["main"] == plain["main"]
    assert scaled["compress"].inv_freq[-1] == pytest.approx(160_000 ** (-31 / 32) / 40)
    assert scaled["compress"].scale == 1


def test_v4_warns_of_a_base_in_a_flat_block():
    with pytest.raises(ropecore.ConfigError, match="compress_rope_theta, 160000, would be used"):
        ropecore.load({"model_type": "deepseek_v4"}, rope_scaling={"rope_theta": 5e5})


def test_dots3_keeps_the_base_of_its_sliding_layers_under_a_scaling():
    model = ropecore.load({"model_type": "dots3_note", "rope_scaling": YARN})
    assert model.specs["sliding_attention"].inv_freq[1] == pytest.approx(50_000 ** (-1 / 32))


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"model_type": "mistral_large4"}, "frequencies are learned"),
        ({"model_type": "mistral_large4_text"}, "frequencies are learned"),
        ({"architectures": ["MistralLarge4ForCausalLM"]}, "frequencies are learned"),
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 7}, "qk_rope_head_dim is 7"),
        ({"model_type": "hy_v4", "index_head_dim": 32}, "index_head_dim is 32"),
        ({"model_type": "deepseek_v4", "compress_ratios": [0, 4]}, "compress_ratios has 2"),
        ({"model_type": "deepseek_v4", "layer_types": ["full"]}, "layer_types holds 'full'"),
    ],
)
def test_refusals(config, reason):
    with pytest.raises(ropecore.ConfigError, match=reason):
        ropecore.load(config)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(
    ("model_type", "restated"), [("mistral4", 0.5), ("bailing_hybrid", 0.5), ("dots3_note", 0.25)]
)
def test_a_fraction_warns_unless_it_restates_the_width(model_type, restated, inside, recwarn):
    def widths(fraction):
        keys = {"partial_rotary_factor": fraction}
        config = {"model_type": model_type} | ({"rope_parameters": keys} if inside else keys)
        return {spec.rotary_dim for spec in ropecore.load(config).specs.values()}

    assert widths(restated) == {64}
    assert not recwarn
    with pytest.raises(ropecore.ConfigError, match=r"0.75, and would be ignored: the 64 channels"):
        assert widths(0.75) == {64}
