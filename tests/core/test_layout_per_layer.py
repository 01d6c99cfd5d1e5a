"""`RopeLayout.per_layer`, through a plugin whose layers have two types."""

import pytest

import ropecore
from ropecore import ConfigError, RopeLayout, registry, rope_block, rotary_spec


class TwoTypes:
    @ropecore.hookimpl
    def rope_config(self, config):
        def spec(config, name):
            return rotary_spec(config, rope_block(config, name))

        specs = {"near": spec, "far": spec, "linear": None}
        return RopeLayout.per_layer(config, config.strings("layer_types"), specs)


@pytest.fixture
def load():
    def load(**keys):
        config = {"head_dim": 8, "num_hidden_layers": 3, "layer_types": ["near", "linear", "far"]}
        return ropecore.load(config | keys, architecture="two_types")

    registry.register(TwoTypes(), "two_types")
    yield load
    registry.unregister("two_types")


def test_entries_past_the_last_layer_are_dropped_with_their_specs(load):
    blocks = {"near": {"rope_theta": 100}, "far": {"rope_theta": 200}}
    model = load(num_hidden_layers=2, rope_parameters=blocks)
    assert model.layers == ("near", None)
    assert list(model.specs) == ["near"]


def test_per_layer_config_reaches_the_spec_of_its_layer(load):
    model = load(per_layer_config={"02": {"head_dim": 16}})
    assert [model.rotary(layer).spec.head_dim for layer in (0, 2)] == [8, 16]


def test_layers_of_one_type_may_differ_in_other_things(load):
    model = load(layer_types=["near"] * 3, per_layer_config={"1": {"sliding_window": 4}})
    assert model.layers == ("near",) * 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"num_hidden_layers": 4}, "layer_types has 3 entries.* 4 layers"),
        ({"layer_types": ["near", "faar", "far"]}, "layer 1 the type 'faar'. Did you mean 'far'"),
        ({"per_layer_config": {"last": {}}}, "per_layer_config has the key 'last'"),
        (
            {"layer_types": ["far"] * 3, "per_layer_config": {"2": {"head_dim": 4}}},
            "layers 0 and 2 rotate differently",
        ),
    ],
)
def test_a_list_that_does_not_fit_is_refused(load, keys, message):
    with pytest.raises(ConfigError, match=message):
        load(**keys)
