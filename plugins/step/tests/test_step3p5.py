import pytest

import ropecore

SLIDING, FULL = "sliding_attention", "full_attention"
LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def test_step3_reads_which_layers_rotate_and_which_are_scaled():
    keys = {"layer_types": [FULL, SLIDING] * 2, "use_rope_layers": [True, True, False, True]}
    model = load("step3p5", LINEAR, yarn_only_types=[SLIDING], **keys)
    assert model.layers == (FULL, SLIDING, None, SLIDING)
    assert [model.specs[name].inv_freq[0] for name in (FULL, SLIDING)] == [1, 0.5]


def test_step3_refuses_one_fraction_beside_the_list():
    with pytest.raises(ropecore.ConfigError, match="partial_rotary_factors would be used"):
        load("step3p5", partial_rotary_factors=[0.5] * 4, partial_rotary_factor=0.25)
    assert load("step3p5", partial_rotary_factors=[0.5] * 4).rotary().spec.rotary_dim == 64


def test_step3_refuses_one_fraction_without_the_list():
    with pytest.raises(ropecore.ConfigError, match="reads only the list"):
        load("step3p5", partial_rotary_factor=0.5)


@pytest.mark.parametrize(
    ("model_type", "keys", "reason"),
    [
        ("step3p5", {"rope_theta": [300, 700, 300, 300]}, "is 700 for layer 1, but 300"),
        ("step3p5", {"partial_rotary_factors": [1]}, "partial_rotary_factors has 1 entries"),
        ("step3p5", {"use_rope_layers": [True]}, "use_rope_layers must be"),
    ],
)
def test_refusals(model_type, keys, reason):
    with pytest.raises(ropecore.ConfigError, match=reason):
        load(model_type, **keys)
