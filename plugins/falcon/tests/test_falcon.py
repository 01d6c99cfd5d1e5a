import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_scaling_a_model_without_rotary_warns():
    with pytest.raises(ropecore.ConfigError, match="switches rotary embeddings off"):
        model = load("falcon", alibi=True, rope_scaling=LINEAR)
    assert (model.rotary(), model.rotary(3), model.context_length) == (None, None, 2048)


def test_a_written_head_size_warns():
    with pytest.raises(ropecore.ConfigError, match="head_dim would be ignored"):
        model = ropecore.load({"model_type": "falcon", "head_dim": 32})
    assert model.specs == ropecore.load({"model_type": "falcon"}).specs


def test_a_bad_alibi_flag_is_refused():
    with pytest.raises(ropecore.ConfigError, match="alibi"):
        ropecore.load({"model_type": "falcon", "alibi": "maybe"})
