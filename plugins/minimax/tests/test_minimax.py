import pytest

import ropecore


def test_m3_warns_of_a_rotary_dim():
    with pytest.raises(ropecore.ConfigError, match="128 of 128 channels rotate"):
        model = ropecore.load({"model_type": "minimax_m3_vl_text", "rotary_dim": 64})
    assert model.specs == ropecore.load({"model_type": "minimax_m3_vl_text"}).specs


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("minimax", {"num_hidden_layers": 1, "layer_types": ["full"]}, "gives layer 0 the type"),
        ("minimax_m2", {"rotary_dim": 512}, "rotary_dim"),
    ],
)
def test_a_bad_value_is_refused(model_type, values, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load({"model_type": model_type, **values})
