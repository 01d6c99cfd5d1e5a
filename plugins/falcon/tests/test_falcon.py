import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_scaling_a_model_without_rotary_is_refused():
    with pytest.raises(ropecore.ConfigError, match="switches rotary embeddings off"):
        load("falcon", alibi=True, rope_scaling=LINEAR)
    model = load("falcon", alibi=True)
    assert (model.rotary(), model.rotary(3), model.context_length) == (None, None, 2048)
    assert model.attention(3).softmax_scale == 1 / 8


def test_another_head_size_is_refused():
    config = {"model_type": "falcon", "head_dim": 32}
    with pytest.raises(ropecore.ConfigError, match="head_dim would be ignored"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["head_dim"])
    assert model.specs == load("falcon").specs


def test_a_bad_alibi_flag_is_refused():
    with pytest.raises(ropecore.ConfigError, match="alibi"):
        ropecore.load({"model_type": "falcon", "alibi": "maybe"})
