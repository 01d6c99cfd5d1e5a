import pytest

import ropecore


def rotating(model_type, **keys):
    model = ropecore.load({"model_type": model_type, "num_hidden_layers": 6, **keys})
    return [layer for layer in range(6) if model.rotary(layer)]


def test_a_layers_own_base_is_refused_since_it_has_no_effect():
    with pytest.raises(ropecore.ConfigError, match=r"holds 500, but .* uses rope_theta, 10000"):
        rotating("muse_glimmer", layer_rope_theta=[0, 500] * 3)
    assert rotating("muse_glimmer", layer_rope_theta=[0, 10000] * 3) == [1, 3, 5]


@pytest.mark.parametrize(
    "names", [None, ["MuseGlimmerForCausalLM"], ["MuseGlimmerForConditionalGeneration"]]
)
def test_sglangs_flat_config_has_adjacent_pairs_under_every_name(names):
    config = {"model_type": "muse_glimmer", "architectures": names, "num_hidden_layers": 3}
    model = ropecore.load(config | {"no_rope_layers": [1, 0, 1]})
    assert model.layers == ("default", None, "default")
    assert (model.rotary(0).spec.pairing, model.rotary(0).spec.scaling.base) == ("adjacent", 5e5)


def test_the_argument_replaces_a_base_that_the_list_repeats():
    config = {"model_type": "muse_glimmer_text", "num_hidden_layers": 2}
    config |= {"rope_parameters": {"rope_theta": 500}, "layer_rope_theta": [500, 0]}
    model = ropecore.load(config, rope_scaling={"rope_theta": 900})
    assert (model.rotary(0).spec.scaling.base, model.rotary(1)) == (900, None)
