import pytest

import ropecore


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def bases(model):
    """Each layer's base, from its second frequency."""
    specs = [model.specs.get(name) for name in model.layers]
    return [spec and round(spec.inv_freq[1] ** -len(spec.inv_freq)) for spec in specs]


def test_mimo_reads_the_keys_of_its_remote_code():
    keys = {"rope_theta": 700, "swa_rope_theta": 300, "hybrid_layer_pattern": [1, 0, 0, 1]}
    assert bases(load("mimo_v2_flash", **keys)) == [300, 700, 700, 300]


def test_another_sliding_head_is_refused():
    with pytest.raises(ropecore.ConfigError, match="swa_head_dim is 128"):
        ropecore.load({"model_type": "mimo_v2_flash", "swa_head_dim": 128})


def test_the_two_lists_of_layers_must_agree():
    keys = {"layer_types": ["sliding_attention", "full_attention"] * 2}
    model = load("mimo_v2_flash", hybrid_layer_pattern=[1, 0, 1, 0], **keys)
    assert list(model.layers) == keys["layer_types"]
    with pytest.raises(ropecore.ConfigError, match="hybrid_layer_pattern disagrees"):
        load("mimo_v2_flash", hybrid_layer_pattern=[1, 1, 1, 0], **keys)
