import pytest
from support.small_configs import TEXT, YARN

import ropecore
from ropecore import RotarySpec, differences


def test_specs_that_act_alike_do_not_differ():
    partial = RotarySpec(head_dim=4, inv_freq=[1.0], pairing="adjacent")
    assert differences(partial, partial.replace(inv_freq=[1.0, 0.0], rotary_dim=0, axes=())) == []
    assert differences(None, None) == []
    assert [each.what for each in differences(partial, None)] == ["rotates"]


def test_a_difference_that_only_a_long_sequence_shows():
    block = {"rope_type": "dynamic", "factor": 2}
    dynamic = ropecore.get_rope(head_dim=8, max_position=16, rope_scaling=block).spec
    (found,) = differences(ropecore.get_rope(head_dim=8).spec, dynamic)
    assert (found.what, found.pairs, found.length) == ("inv_freq", (1, 2, 3), 17)
    assert str(found).startswith("inv_freq of pair 1 at 17 tokens is 0.1 against 0.09")


def test_models_are_compared_layer_by_layer():
    config = {"model_type": "gemma3_text", "num_hidden_layers": 12}
    plain, scaled = ropecore.load(config), ropecore.load(config, rope_scaling=YARN)
    found = {(each.what, each.layers) for each in differences(plain, scaled)}
    assert found == {("scale", (5, 11)), ("inv_freq", (5, 11))}
    with pytest.raises(ropecore.ConfigError, match="two specs or two models"):
        differences(ropecore.load(TEXT), None)
