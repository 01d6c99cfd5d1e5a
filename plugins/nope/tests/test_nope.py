import pytest

import ropecore


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


def test_exaone_reads_a_pattern_of_letters():
    assert rotating("exaone4", sliding_window_pattern="LLG") == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("model_type", "layers"),
    [
        ("exaone4", [0, 1, 2, 3, 4, 5]),
        ("kolibri1", [0, 1, 2, 3, 4, 5]),
        ("afmoe", [0, 1, 2, 4, 5]),
        ("cohere2", []),
    ],
)
def test_a_null_window_is_read_as_each_attention_reads_it(model_type, layers):
    assert rotating(model_type, sliding_window=None) == layers


def test_muse_warns_that_a_layers_own_base_has_no_effect():
    with pytest.warns(ropecore.RopeWarning, match="holds 500, but .* 10000, was used"):
        assert rotating("muse_glimmer", layer_rope_theta=[0, 500] * 3) == [1, 3, 5]


def test_an_unknown_layer_type_is_not_taken_for_one_without_rotary():
    with pytest.raises(ropecore.ConfigError, match="Did you mean 'sliding_attention'"):
        rotating("cohere2", layer_types=["sliding-attention"] * 6)
