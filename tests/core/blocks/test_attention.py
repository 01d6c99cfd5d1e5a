from dataclasses import replace

import pytest

import ropecore
from ropecore import Attention, ConfigError, LayerPattern, TextModel, Wrapper

SIZES = TextModel(hidden_size=64, heads=4, layers=4)
RMS = Attention(norm="rms")


@pytest.fixture
def step_of(load_with):
    return lambda steps, **config: load_with(replace(SIZES, attention=steps), **config).attention()


@pytest.mark.parametrize(
    ("attention", "config", "scale"),
    [
        (Attention(), {}, 0.25),
        (Attention(scale=1), {}, 1),
        (Attention(scale=lambda text: 1 / text.integer("num_attention_heads")), {}, 0.25),
        (Attention(scale=1, scale_key="gain"), {"gain": 0.1}, 0.1),
        (Attention(scale_key="gain"), {"gain": None}, 0.25),
        (Attention(multiplier=("gain", 3.0)), {}, 0.75),
        (Attention(nope_head_dim=48), {}, 0.125),
        (Attention(nope_head_dim=48), {"qk_nope_head_dim": 0}, 0.25),
    ],
)
def test_the_softmax_scale(step_of, attention, config, scale):
    assert step_of(attention, **config).softmax_scale == scale


def test_a_null_in_place_of_a_stated_scale_is_refused(step_of):
    with pytest.raises(ConfigError, match="gain is null"):
        step_of(Attention(scale=1, scale_key="gain"), gain=None)


@pytest.mark.parametrize(
    ("config", "norm"), [({}, "rms"), ({"on": False}, None), ({"on": None}, None)]
)
def test_a_null_switch_is_off_and_an_absent_one_is_the_default(step_of, config, norm):
    assert step_of(replace(RMS, switch=("on", True)), **config).norm == norm


@pytest.mark.parametrize(
    ("config", "heads"),
    [({}, 2), ({"num_key_value_heads": 1}, 1), ({"num_key_value_heads": None}, 4)],
)
def test_the_heads_of_k(step_of, config, heads):
    step = step_of(replace(RMS, weights="per_head", kv_heads=2), **config)
    assert step.shapes == {"q_weight": (4, 16), "k_weight": (heads, 16)}


def test_a_key_that_implementations_read_differently_has_one_value(step_of):
    step = replace(RMS, assumes={"kind": "per_head"})
    assert step_of(step, kind="per_head") == step_of(step, kind=None) == step_of(RMS)
    with pytest.raises(ConfigError, match=r"kind is 'across', and .* only on 'per_head'"):
        step_of(step, kind="across")


def test_the_first_written_spelling_of_eps_wins(step_of):
    attention = replace(RMS, eps=0.5, eps_key=("old", "new"))
    configs = ({}, {"new": 0.1}, {"new": 0.1, "old": 0.2})
    assert [step_of(attention, **config).eps for config in configs] == [0.5, 0.1, 0.2]


@pytest.mark.parametrize("value", ["small", -1, [1], float("inf")])
def test_a_bad_key_refuses_the_step_and_not_the_rotation(load_with, value):
    model = load_with(replace(SIZES, attention=RMS), rms_norm_eps=value)
    assert model.rotary().head_dim == 16
    with pytest.raises(ConfigError, match="rms_norm_eps"):
        model.attention(0)


@pytest.mark.parametrize(
    ("steps", "message"), [(None, "does not describe"), ("v is learned.", "served: v is learned")]
)
def test_a_step_is_never_guessed(step_of, steps, message):
    with pytest.raises(ConfigError, match=message):
        step_of(steps)


def test_linear_layers_have_no_step_and_unrotated_ones_have(load_with):
    types = {"linear_attention": False, "full_attention": False, "sliding_attention": True}
    pattern = LayerPattern(usual=list(types))
    model = load_with(replace(SIZES, layer_types=types, pattern=pattern, attention=RMS))
    linear, full, sliding = map(model.attention, range(3))
    assert linear is None
    assert (full.norm, any(full.rotary.spec.inv_freq)) == ("rms", False)
    assert sliding.rotary.spec == model.rotary(2).spec


def test_a_step_may_follow_the_layers_index(load_with):
    model = load_with(replace(SIZES, attention=lambda _, i: Attention(scale=1 / (i % 2 + 1))))
    assert [model.attention(i).softmax_scale for i in range(4)] == [1, 0.5, 1, 0.5]
    with pytest.raises(ConfigError, match="differ"):
        model.attention("default")


def test_a_wrappers_own_step_replaces_those_by_index(load_with):
    model = load_with(Wrapper(language_model="gemma3n_text", attention=Attention(scale=2)))
    assert {model.attention(i).softmax_scale for i in range(len(model.layers))} == {2}


def test_a_wrappers_further_stacks_have_their_steps():
    stacks = {"encoder": {"query_pre_attn_scalar": 4}, "decoder": {"query_pre_attn_scalar": 16}}
    model = ropecore.load({"model_type": "t5gemma", **stacks})
    assert [model.attention(layer).softmax_scale for layer in ("encoder", 0)] == [0.5, 0.25]


def test_an_eps_and_a_base_may_have_no_default(load_with):
    block = replace(SIZES, base="required", attention=replace(RMS, eps=None))
    with pytest.raises(ConfigError, match="rope_theta is missing"):
        load_with(block)
    with pytest.raises(ConfigError, match="rms_norm_eps is missing"):
        load_with(block, rope_theta=50).attention()
