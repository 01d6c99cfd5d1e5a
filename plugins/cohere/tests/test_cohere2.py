import pytest

import ropecore


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


def test_a_null_window_is_read_as_the_attention_reads_it():
    assert rotating("cohere2", sliding_window=None) == []


def test_an_unknown_layer_type_is_not_taken_for_one_without_rotary():
    with pytest.raises(ropecore.ConfigError, match="Did you mean 'sliding_attention'"):
        rotating("cohere2", layer_types=["sliding-attention"] * 6)
