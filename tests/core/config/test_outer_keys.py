"""Rope keys beside the language model's section."""

from types import SimpleNamespace

import pytest

import ropecore
from ropecore import RopeLayout, hookimpl, registry, rotary_spec, text_config

CONFIG = {"text_config": {"head_dim": 8}, "rope_parameters": {"rope_theta": 1200.0}}


def load(config, *ignored):
    @hookimpl
    def rope_config(config):
        config.ignore(*ignored)
        return RopeLayout.uniform(rotary_spec(text_config(config)))

    registry.register(SimpleNamespace(rope_config=rope_config), "outer_keys")
    try:
        return ropecore.load(config, architecture="outer_keys")
    finally:
        registry.unregister("outer_keys")


def test_they_are_refused():
    with pytest.raises(ropecore.ConfigError, match=r"rope_parameters.rope_theta is 1200"):
        load(CONFIG)


def test_a_plugin_may_say_that_they_belong_to_another_part():
    assert load(CONFIG, "rope_parameters").specs["default"].scaling.base == 10_000


def test_the_others_are_still_refused():
    with pytest.raises(ropecore.ConfigError, match=r"rope_scaling.factor is 2"):
        load(CONFIG | {"rope_scaling": {"factor": 2}}, "rope_parameters")


def keyed(**outer):
    blocks = {"sliding_attention": {"rope_theta": 100}, "full_attention": {"rope_theta": 200}}
    return {"model_type": "gemma3_text", "rope_parameters": blocks, **outer}


def test_a_base_that_every_layer_type_overrules_is_refused():
    with pytest.raises(ropecore.ConfigError, match=r"rope_theta is 300, and would be ignored.*200"):
        ropecore.load(keyed(rope_theta=300))
    model = ropecore.load(keyed(rope_theta=300), ignore=["rope_theta"])
    assert {spec.scaling.base for spec in model.specs.values()} == {100, 200}


def test_a_base_that_is_the_default_or_that_a_layer_type_repeats_or_takes_is_harmless():
    assert ropecore.load(keyed(rope_theta=1e4)).specs["full_attention"].scaling.base == 200
    assert ropecore.load(keyed(rope_theta=200)).specs["full_attention"].scaling.base == 200
    config = keyed(rope_theta=300)
    config["rope_parameters"]["full_attention"] = {"rope_type": "default"}
    assert ropecore.load(config).specs["full_attention"].scaling.base == 300


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"full": {"rope_theta": 5}}, "full would be ignored: the block is keyed by layer type"),
        (
            {"rope_type": "linear", "factor": 2},
            "factor would be ignored: no layer .* takes a flat block",
        ),
    ],
)
def test_a_block_that_reaches_no_layer_says_why(block, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load({"model_type": "gemma3_text", "num_hidden_layers": 2, "rope_scaling": block})
