import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def spec(model_type, **values):
    return load(model_type, **values).rotary().spec


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("gptj", {"rope_theta": 5e5}, "rope_theta is 500000, and would be ignored"),
        ("gptj", {"rotary_emb_base": 5e5}, "rotary_emb_base is 500000, and would be ignored"),
        ("codegen", {"rope_scaling": LINEAR}, "reads no rope block"),
        ("bamba", {"partial_rotary_factor": 1.0}, "code uses 0.5"),
    ],
)
def test_a_key_without_effect_is_refused(model_type, values, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        load(model_type, **values)
    waived = ropecore.load({"model_type": model_type, **values}, ignore=list(values))
    assert waived.specs == load(model_type).specs


def test_the_argument_scales_a_model_that_reads_no_block():
    scaled = ropecore.load({"model_type": "gptj"}, rope_scaling=LINEAR).rotary().spec
    assert scaled.inv_freq == pytest.approx([f / 2 for f in spec("gptj").inv_freq])


def test_dbrx_takes_its_base_and_length_from_its_own_keys():
    values = {"attn_config": {"rope_theta": 500000}, "max_seq_len": 32768}
    assert spec("dbrx", **values).scaling.base == 500_000
    assert load("dbrx", **values).context_length == 32768
    with pytest.raises(ropecore.ConfigError, match="rope_theta is 500000, but rope_param"):
        load("dbrx", **values, rope_parameters={"rope_theta": 1e4})


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("hrm_text", {"H_cycles": 10**9}, "num_hidden_layers"),
        ("gptj", {"rotary_dim": 512}, "rotary_dim"),
    ],
)
def test_a_bad_value_is_refused(model_type, values, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load({"model_type": model_type, **values})


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "clvp"},
        {"model_type": "clvp_encoder"},
        {"model_type": "roformer", "rotary_value": True},
    ],
)
def test_rotated_values_are_refused(config):
    with pytest.raises(ropecore.ConfigError, match="values too"):
        ropecore.load(config)
