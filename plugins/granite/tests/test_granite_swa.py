import pytest

import ropecore


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def bases(model):
    """Each layer's base, from its second frequency."""
    specs = [model.specs.get(name) for name in model.layers]
    return [spec and round(spec.inv_freq[1] ** -len(spec.inv_freq)) for spec in specs]


def test_granite_refuses_a_base_that_its_list_overrides():
    with pytest.raises(ropecore.ConfigError, match="layer_rope_theta would be used"):
        load("granite_swa", {"rope_theta": 900}, layer_rope_theta=[0, 300, 700, 300])
    assert bases(load("granite_swa", layer_rope_theta=[0, 300, 700, 300])) == [None, 300, 700, 300]


def test_a_base_of_one_is_refused():
    with pytest.raises(ropecore.ConfigError, match="layer_rope_theta holds 1"):
        ropecore.load({"model_type": "granite_swa", "layer_rope_theta": [0, 1, 0, 1]})
