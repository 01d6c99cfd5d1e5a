import pytest

import ropecore


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def bases(model):
    """Each layer's base, from its second frequency."""
    specs = [model.specs.get(name) for name in model.layers]
    return [spec and round(spec.inv_freq[1] ** -len(spec.inv_freq)) for spec in specs]


@pytest.mark.parametrize("keys", [{"rope_theta": 700}, {"rope_parameters": {"rope_theta": 700}}])
def test_olmo3_has_one_base_for_both_layer_types(keys):
    assert bases(load("olmo3", **keys)) == [700] * 4
