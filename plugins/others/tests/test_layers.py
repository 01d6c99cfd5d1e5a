import pytest

import ropecore

SLIDING, FULL = "sliding_attention", "full_attention"
LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


@pytest.mark.parametrize(
    ("model_type", "fastest"),
    [
        ("laguna", [1, 0.5]),
        ("mellum", [1, 0.5]),
        ("beam", [0.5, None]),
    ],
)
def test_which_layers_a_flat_scaling_reaches(model_type, fastest):
    model = load(model_type, LINEAR, layer_types=[SLIDING, FULL] * 2)
    assert [rope and rope.spec.inv_freq[0] for rope in map(model.rotary, (0, 1))] == fastest


def test_a_flat_scaling_keeps_the_familys_base_and_fraction():
    spec = load("laguna", rope_scaling=LINEAR).rotary().spec
    assert spec.inv_freq == pytest.approx([500_000 ** (-i / 32) / 2 for i in range(32)])


@pytest.mark.parametrize(
    ("model_type", "layers"),
    [
        ("kolibri1", [0, 1, 2, 3, 4, 5]),
        ("afmoe", [0, 1, 2, 4, 5]),
    ],
)
def test_a_null_window_is_read_as_each_attention_reads_it(model_type, layers):
    assert rotating(model_type, sliding_window=None) == layers
