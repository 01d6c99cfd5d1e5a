from dataclasses import replace

import pytest

import ropecore


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def spec(model_type, **values):
    return load(model_type, **values).rotary().spec


@pytest.mark.parametrize("model_type", ["apertus", "ministral3", "gpt_neox"])
def test_a_written_base_is_never_lost(model_type):
    changed = spec(model_type, rope_theta=555.0).scaling
    assert (changed.base, changed.rope_type) == (555, spec(model_type).scaling.rope_type)


ACME = ropecore.TextModel(hidden_size=64, heads=4, layers=2, max_position=128)


def test_defaults_stand_in_for_absent_keys_only(load_with):
    block = replace(ACME, base=100, fraction=0.5)
    assert load_with(block).rotary().spec.inv_freq == pytest.approx([1, 0.1**0.5, 0.1, 0.1**1.5])
    model = load_with(block, hidden_size=32, rope_theta=16, num_hidden_layers=3)
    assert (model.rotary().spec.inv_freq, len(model.layers)) == ((1, 0.25), 3)


def test_a_size_with_no_default_is_required(load_with):
    with pytest.raises(ropecore.ConfigError, match="hidden_size is missing"):
        load_with(ropecore.TextModel())


def test_own_spellings_give_what_the_usual_ones_give(load_with):
    usual = {"head_dim": 32, "rope_theta": 50, "partial_rotary_factor": 0.25}
    spellings = {"head_dim": ["unused", "kv"], "rope_theta": "b", "partial_rotary_factor": "share"}
    block = replace(ACME, fraction=1.0, spellings=spellings)
    assert load_with(block, kv="32", b=50, share=0.25).specs == load_with(block, **usual).specs
    assert load_with(block, **usual).rotary().spec.inv_freq[2] == pytest.approx(50**-0.5)
    with pytest.raises(ropecore.ConfigError, match="head_dim is 16, but kv is 32"):
        load_with(block, kv=32, head_dim=16)


@pytest.mark.parametrize(
    ("flags", "pairing"),
    [
        ({}, "adjacent"),
        ({"split": None}, "adjacent"),
        ({"split": True}, "half"),
        ({"split": False}, "adjacent"),
        ({"weave": "false"}, "half"),
        ({"split": False, "weave": True}, "adjacent"),
    ],
)
def test_a_flag_overrides_the_pairing(flags, pairing, load_with):
    block = replace(ACME, pairing="adjacent", pairing_flags={"split": "half", "weave": "adjacent"})
    assert load_with(block, **flags).rotary().spec.pairing == pairing


def test_flags_that_disagree_are_refused(load_with):
    block = replace(ACME, pairing_flags={"split": "half", "weave": "adjacent"})
    with pytest.raises(ropecore.ConfigError, match="split means half pairs, but weave means"):
        load_with(block, split=True, weave=True)


@pytest.mark.parametrize(
    ("written", "axes"),
    [
        ({}, (0, 0, 0, 0)),
        ({"mrope_section": [2, 1, 1]}, (0, 0, 1, 2)),
        ({"mrope_section": [2, 1, 1], "mrope_interleaved": True}, (0, 1, 2, 0)),
    ],
)
def test_the_axes_may_follow_the_config(written, axes, load_with):
    model = load_with(replace(ACME, head_dim=8, axes="config"), rope_parameters=written)
    assert model.rotary().spec.axes == axes


def test_layer_types_need_a_pattern():
    with pytest.raises(TypeError, match="go together"):
        ropecore.TextModel(layer_types={"full_attention": True})
