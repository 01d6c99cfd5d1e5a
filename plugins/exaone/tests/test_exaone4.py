import pytest

import ropecore


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


def test_exaone_reads_a_pattern_of_letters():
    assert rotating("exaone4", sliding_window_pattern="LLG") == [0, 1, 3, 4]


def test_a_null_window_is_read_as_the_attention_reads_it():
    assert rotating("exaone4", sliding_window=None) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("keys", "layers"),
    [
        ({"layer_types": ["full_attention"] * 6}, [0, 1, 2, 3, 4, 5]),
        (
            {"layer_types": ["sliding_attention", "full_attention"] * 3, "sliding_window": None},
            [0, 2, 4],
        ),
    ],
)
def test_under_the_engines_name_the_layer_types_and_the_window_must_agree(keys, layers):
    config = {"architectures": ["ExaoneMoEForCausalLM"], "num_hidden_layers": 6, **keys}
    with pytest.raises(ropecore.ConfigError, match="sliding_window disagrees"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["sliding_window"])
    assert [layer for layer in range(6) if model.rotary(layer)] == layers
