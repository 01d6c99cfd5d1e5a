import pytest

import ropecore


def test_m3_refuses_a_rotary_dim_but_the_one_that_transformers_saves():
    config = {"model_type": "minimax_m3_vl_text", "rotary_dim": 32}
    with pytest.raises(ropecore.ConfigError, match="128 of 128 channels rotate"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["rotary_dim"])
    assert model.specs == ropecore.load(config | {"rotary_dim": 64}).specs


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
