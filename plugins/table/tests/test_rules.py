"""What the rows do with keys that their models read in their own way, or not at all."""

import pytest

import ropecore
from ropecore import ConfigError, RopeWarning

LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def spec(model_type, **values):
    return load(model_type, **values).rotary().spec


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("gptj", {"rope_theta": 5e5}, "rope_theta is 500000, and was ignored"),
        ("gptj", {"rotary_emb_base": 5e5}, "rotary_emb_base is 500000, and was ignored"),
        ("codegen", {"rope_scaling": LINEAR}, "reads no rope block"),
        ("bamba", {"partial_rotary_factor": 1.0}, "code uses 0.5"),
        ("falcon", {"head_dim": 32}, "head_dim was ignored"),
        ("llama", {"rotary_dim": 64}, "rotary_dim was ignored"),
        ("minimax_m3_vl_text", {"rotary_dim": 64}, "128 of 128 channels rotate"),
    ],
)
def test_a_key_without_effect_warns(model_type, values, message):
    with pytest.warns(RopeWarning, match=message):
        model = load(model_type, **values)
    assert model.specs == load(model_type).specs


def test_the_argument_scales_a_model_that_reads_no_block():
    scaled = ropecore.load({"model_type": "gptj"}, rope_scaling=LINEAR).rotary().spec
    assert scaled.inv_freq == pytest.approx([f / 2 for f in spec("gptj").inv_freq])


def test_scaling_a_model_without_rotary_warns():
    with pytest.warns(RopeWarning, match="switches rotary embeddings off"):
        model = load("falcon", alibi=True, rope_scaling=LINEAR)
    assert (model.rotary(), model.rotary(3), model.context_length) == (None, None, 2048)


def test_a_misspelled_position_type_warns():
    with pytest.warns(RopeWarning, match="is not 'rotary', so no layer rotates"):
        assert load("esm", position_embedding_type="rope").rotary() is None


def test_dbrx_takes_its_base_and_length_from_its_own_keys():
    values = {"attn_config": {"rope_theta": 500000}, "max_seq_len": 32768}
    assert spec("dbrx", **values).scaling.base == 500_000
    assert load("dbrx", **values).context_length == 32768
    with pytest.warns(RopeWarning, match="attn_config.rope_theta is 500000, but rope_param"):
        assert spec("dbrx", **values, rope_parameters={"rope_theta": 1e4}).scaling.base == 1e4


@pytest.mark.parametrize("model_type", ["apertus", "ministral3", "gpt_neox"])
def test_a_written_base_is_never_lost(model_type):
    changed = spec(model_type, rope_theta=555.0).scaling
    assert (changed.base, changed.rope_type) == (555, spec(model_type).scaling.rope_type)


def test_a_hybrid_names_its_layer_types():
    model = load("qwen3_next", num_hidden_layers=4)
    assert model.layers == (None, None, None, "full_attention")
    assert model.rotary("linear_attention") is None


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("lfm2", {"layer_types": ["conv"]}, "has 1 entries"),
        ("minimax", {"num_hidden_layers": 1, "layer_types": ["full"]}, "gives layer 0 the type"),
        ("recurrent_gemma", {"block_types": []}, "block_types"),
        ("hrm_text", {"H_cycles": 10**9}, "num_hidden_layers"),
        ("falcon", {"alibi": "maybe"}, "alibi"),
        ("gptj", {"rotary_dim": 512}, "rotary_dim"),
        ("minimax_m2", {"rotary_dim": 512}, "rotary_dim"),
    ],
)
def test_a_bad_value_is_refused(model_type, values, message):
    with pytest.raises(ConfigError, match=message):
        load(model_type, **values)
