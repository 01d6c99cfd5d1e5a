import math

import pytest

import ropecore

SIZES = {"hidden_size": 8, "num_attention_heads": 2, "max_position_embeddings": 16384}
LISTS = {"short_factor": [1, 2], "long_factor": [4, 8]}


@pytest.mark.parametrize("model_type", ["phi3", "phi3_v", "phi4mm"])
@pytest.mark.parametrize("name", ["longrope", "su", "yarn"])
def test_every_spelling_is_longrope_past_4096_tokens(model_type, name):
    config = {"model_type": model_type, **SIZES, "rope_scaling": {"type": name, **LISTS}}
    short, long = (ropecore.load(config, fixed_length=n).rotary().spec for n in (4096, 4097))
    assert short.inv_freq == pytest.approx([1, 0.01 / 2])
    assert long.inv_freq == pytest.approx([1 / 4, 0.01 / 8])
    assert long.scale == pytest.approx(math.sqrt(1 + math.log(4) / math.log(4096)))


def test_yarn_is_yarn_only_when_given_to_load():
    config, yarn = {"model_type": "phi3", **SIZES}, {"rope_type": "yarn", "factor": 4}
    spec = ropecore.load(config, rope_scaling=yarn).rotary().spec
    assert spec.scale == pytest.approx(1 + 0.1 * math.log(4))
    with pytest.raises(ropecore.ConfigError, match="as LongRoPE"):
        ropecore.load(config | {"rope_scaling": yarn})


def test_phimoe_applies_its_long_factors_and_their_scale():
    block = {"type": "longrope", "original_max_position_embeddings": 64, **LISTS}
    block |= {"short_mscale": 1.1, "long_mscale": 1.3}
    config = {"model_type": "phimoe", **SIZES, "rope_scaling": block}
    spec = ropecore.load(config, fixed_length=65).rotary().spec
    assert (*spec.inv_freq, spec.scale) == pytest.approx([1 / 4, 0.001 / 8, 1.3])


def test_phi3_small_refuses_a_position_scale():
    with pytest.raises(ropecore.ConfigError, match="rope_position_scale is 2"):
        ropecore.load({"model_type": "phi3small", "rope_position_scale": 2})
