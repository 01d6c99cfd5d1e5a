import pytest

import ropecore

BLOCK = {"rope_type": "default", "rope_theta": 5e4}


def load(blocks, layers=("sliding_attention", "full_attention"), **options):
    text = {"num_hidden_layers": 2, "layer_types": layers, "rope_parameters": blocks}
    return ropecore.load({"model_type": "cohere_compass", "text_config": text}, **options)


def test_a_scaling_gives_no_rotary_to_layers_without_one():
    scaling = {"rope_type": "linear", "factor": 2.0}
    model = load({"sliding_attention": BLOCK, "full_attention": None}, rope_scaling=scaling)
    assert model.rotary(0).spec.inv_freq[0] == 0.5
    assert model.rotary(1) is None


def test_keys_beside_the_blocks_are_dropped_as_the_model_drops_them():
    blocks = {"sliding_attention": BLOCK, "full_attention": None}
    assert load(blocks | {"rope_theta": 1e4, "rope_type": "default"}).specs == load(blocks).specs


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (BLOCK, r"rope_parameters\.sliding_attention is missing"),
        ({"sliding_attention": BLOCK}, r"rope_parameters\.full_attention is missing"),
        ({"sliding_attention": {"rope_type": "default"}}, "rope_theta is missing"),
        ({"sliding_attention": None, "full_attention": None}, "gives those no rotary"),
    ],
)
def test_what_the_config_leaves_open_is_not_guessed(blocks, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        load(blocks)
