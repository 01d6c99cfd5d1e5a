import pytest

import ropecore


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


def test_muse_warns_that_a_layers_own_base_has_no_effect():
    with pytest.warns(ropecore.RopeWarning, match="holds 500, but .* 10000, was used"):
        assert rotating("muse_glimmer", layer_rope_theta=[0, 500] * 3) == [1, 3, 5]
