import itertools
import math

import numpy as np
import pytest
import torch
from support.small_configs import TEXT, VISION, YARN, without

import ropecore
from ropecore import ConfigError, get_rope
from ropecore.config.view import Config, Origin, ReadLog
from ropecore.frequencies.scalings import SCALINGS, Unscaled

TRAINED = {"original_max_position_embeddings": 1024}


def blocks(pairs):
    divisors = {
        "short_factor": [1 + i / 50 for i in range(pairs)],
        "long_factor": [1 + i / 3 for i in range(pairs)],
    }
    yarn = {"rope_type": "yarn", "factor": 4.0, **TRAINED}
    return {
        "linear": {"rope_type": "linear", "factor": 2.5},
        "dynamic": {"rope_type": "dynamic", "factor": 3.0},
        "yarn": yarn,
        "yarn with a factor unlike the ratio of lengths": yarn | {"factor": 16.0},
        "yarn without the trained length": without(yarn, *TRAINED),
        "yarn betas": yarn | {"beta_fast": 8.0, "beta_slow": 2.0},
        "yarn untruncated": yarn | {"truncate": False},
        "yarn attention_factor": yarn | {"attention_factor": 0.9},
        "yarn mscale": yarn | {"mscale": 1.3, "mscale_all_dim": 0.7},
        "llama3": yarn | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        "longrope": {"rope_type": "longrope", **TRAINED, **divisors},
        "longrope factor": {"rope_type": "longrope", "factor": 9.0, **TRAINED, **divisors},
    }


@pytest.mark.parametrize("name", blocks(1))
@pytest.mark.parametrize(("fraction", "base"), [(1.0, 1e4), (0.5, 5e5)])
def test_scalings_have_the_values_of_transformers(name, fraction, base):
    block = blocks(int(32 * fraction))[name] | {"partial_rotary_factor": fraction}
    expect_transformers_values(block | {"rope_theta": base})


def test_yarns_ramp_may_end_past_the_last_pair():
    """Its end is capped by the number of channels, so here the last pair is not fully slowed."""
    block = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 131072}
    last = get_rope(head_dim=128, rope_scaling=block).spec.inv_freq[-1]
    slowed = (63 - 45) / (70 - 45)  # The pairs that turn 32 times and once, rounded outwards.
    assert last == pytest.approx(1e4 ** (-63 / 64) * (1 - slowed + slowed / 4), rel=1e-12)
    assert last == pytest.approx(5.31e-5, rel=1e-3)


def test_each_scaling_declares_the_keys_that_it_reads():
    for name, scaling in SCALINGS.items():
        log = ReadLog()
        values = {"factor": 2, **TRAINED} | blocks(2)["llama3"] | blocks(2)["longrope"]
        scaling.compute(Unscaled(1e4, 2, 1024), Config(values, Origin(name, log=log)))
        assert log.asked - {"partial_rotary_factor"} == set(scaling.keys), name


def test_proportional_has_the_values_of_transformers():
    block = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
    expect_transformers_values(block)
    expect_transformers_values(block | {"factor": 2.0})


def expect_transformers_values(block):
    from transformers import LlamaConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    config = LlamaConfig(head_dim=64, max_position_embeddings=4096, rope_parameters=dict(block))
    for length in (1, 1024, 1025, 4096, 9000):
        inv_freq, scale = ROPE_INIT_FUNCTIONS[block["rope_type"]](config, seq_len=length)
        rope = get_rope(head_dim=64, rope_scaling=block, max_position=4096, fixed_length=length)
        np.testing.assert_allclose(rope.spec.inv_freq, inv_freq, rtol=2e-6)
        assert rope.spec.scale == pytest.approx(scale, rel=1e-12)


@pytest.mark.parametrize("rope_type", ["ntk", "dynamic"])
def test_a_fixed_alpha_raises_the_base_in_float64(rope_type):
    spec = get_rope(head_dim=64, rope_scaling={"rope_type": rope_type, "alpha": 1000}).spec
    base = 1e4 * 1000 ** (64 / 62)
    np.testing.assert_allclose(spec.inv_freq, base ** (-np.arange(32) / 32), rtol=1e-13)
    assert not spec.depends_on_length


@pytest.mark.parametrize("name", blocks(1))
def test_any_scaling_combines_with_any_axes_pairing_and_width(name):
    block = blocks(6)[name]
    plain = get_rope(head_dim=12, rope_scaling=block, max_position=4096, fixed_length=9001).spec
    positions = torch.tensor([[9000], [70], [3]])
    layouts = {False: [0, 0, 0, 1, 1, 2], True: [0, 1, 2, 0, 1, 0]}
    channels = {"half": (slice(0, 6), slice(6, 12)), "adjacent": (slice(0, 12, 2), slice(1, 12, 2))}
    for interleaved, pairing in itertools.product(layouts, channels):
        sections = {"mrope_section": [3, 2, 1], "mrope_interleaved": interleaved}
        rope = get_rope(
            head_dim=20,
            rotary_dim=12,
            pairing=pairing,
            rope_scaling=block | sections,
            max_position=4096,
        )
        x = np.linspace(-1, 1, 20)
        first, second = channels[pairing]
        angles = positions.numpy()[layouts[interleaved], 0] * plain.inv_freq
        turned = (x[first] + 1j * x[second]) * np.exp(1j * angles) * plain.scale
        want = x.copy()
        want[first], want[second] = turned.real, turned.imag
        got, _ = rope(positions, torch.tensor(x[None], dtype=torch.float32))
        np.testing.assert_allclose(got[0], want, atol=1e-6)


@pytest.mark.parametrize("name", ["dynamic", "longrope"])
def test_length_dependent_scalings_follow_each_call_and_remember_none(name):
    def build(**options):
        return get_rope(head_dim=8, rope_scaling=blocks(4)[name], max_position=1024, **options)

    rope, q = build(), torch.ones(2, 8)
    results = []
    for last in (9000, 1024, 1023):
        positions = torch.tensor([500, last])
        results.append(rope(positions, q)[0])
        assert torch.equal(results[-1], build(fixed_length=last + 1)(positions, q)[0])
    assert not torch.equal(results[1][0], results[2][0])


def test_spellings_give_equal_specs():
    new = without(YARN, "type") | {"rope_type": "yarn"}
    sections = {"mrope_section": [16, 24, 24]}
    text = without(TEXT, "architectures", "model_type", "rope_theta")
    outer = without(VISION, *text, "rope_theta", "rope_scaling")
    spellings = [
        text | {"rope_theta": 1e6, "rope_scaling": YARN | sections},
        text | {"rope_theta": 1e6, "rope_scaling": new | YARN | sections},
        text | {"rope_parameters": new | sections | {"rope_theta": 1_000_000}},
        text | {"rope_parameters": sections | {"rope_theta": 1e6}, "rope_scaling": YARN},
    ]
    models = [ropecore.load(outer | form) for s in spellings for form in (s, {"text_config": s})]
    models.append(ropecore.load(VISION, rope_scaling=YARN))
    assert len({(model.rotary().spec, model.context_length) for model in models}) == 1
    spec = models[0].rotary().spec
    assert spec.axes == (0,) * 16 + (1,) * 24 + (2,) * 24
    assert spec.inv_freq == ropecore.load(TEXT, rope_scaling=YARN).rotary().spec.inv_freq
    assert spec.scale == 1 + 0.1 * math.log(4)


def test_an_override_replaces_the_scaling_and_keeps_the_base():
    scaled = TEXT | {"rope_scaling": YARN}
    assert (
        ropecore.load(scaled, rope_scaling={"type": "default"}).specs == ropecore.load(TEXT).specs
    )
    assert ropecore.load(scaled, rope_scaling={"factor": 2}).context_length == 65536


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head_dim": 7}, "7 rotated channels"),
        ({"head_dim": True}, "head_dim is True"),
        ({"rotary_dim": 130}, "130 rotated channels in a head of 128"),
        ({"rotary_dim": 63.5}, "rotary_dim is 63.5"),
        ({"rotary_dim": 0}, "rotary_dim is 0"),
        ({"base": 0}, "base is 0"),
        ({"pairing": "neox"}, "'half' or 'adjacent'"),
        ({"fixed_length": 0}, "fixed_length is 0"),
        ({"rope_scaling": "yarn"}, "rope_scaling is 'yarn'"),
        ({"rope_scaling": {"type": "yarn", "factor": 2}}, "max_position"),
        ({"rope_scaling": {"type": "mrope"}}, "mrope_section is missing"),
        ({"rope_scaling": blocks(3)["longrope"]}, "3 entries, but 64 pairs"),
    ],
)
def test_get_rope_names_a_bad_argument(arguments, message):
    with pytest.raises(ConfigError, match=message):
        get_rope(**{"head_dim": 128} | arguments)


@pytest.mark.parametrize("block", [{"type": "mrope"}, {"rope_type": "mrope"}, {"type": "MRoPE"}])
def test_get_rope_needs_sections_however_mrope_is_spelled(block):
    with pytest.raises(ropecore.ConfigError, match="mrope_section is missing"):
        ropecore.get_rope(head_dim=8, rope_scaling=block)


def test_an_override_refuses_a_scale_that_was_meant_for_another_factor():
    block = {"rope_type": "yarn", "factor": 8, "attention_factor": 1.208}
    config = {"model_type": "qwen2", "rope_scaling": block}

    def scale(**override):
        return ropecore.load(config, rope_scaling=override).specs["default"].scale

    with pytest.raises(ropecore.ConfigError, match=r"attention_factor is 1.208, and would stay"):
        scale(factor=2)
    assert scale(factor=2, attention_factor=1.07) == 1.07
    assert scale(factor=8.0, beta_fast=16) == 1.208
    assert scale(rope_type="linear") == 1
