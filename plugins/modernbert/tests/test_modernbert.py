import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 2.0}


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def bases(model):
    """Each layer's base, from its second frequency."""
    specs = [model.specs.get(name) for name in model.layers]
    return [spec and round(spec.inv_freq[1] ** -len(spec.inv_freq)) for spec in specs]


def test_modernbert_takes_a_null_local_base_for_the_global_one():
    assert bases(load("modernbert", global_rope_theta=700, local_rope_theta=None)) == [700] * 4


def test_modernbert_refuses_a_base_that_it_does_not_read():
    with pytest.raises(
        ropecore.ConfigError, match="rope_theta would be ignored: set global_rope_theta"
    ):
        load("modernbert", rope_theta=700)


def test_a_flat_scaling_reaches_all_layers():
    assert [spec.inv_freq[0] for spec in load("modernbert", LINEAR).specs.values()] == [0.5, 0.5]
