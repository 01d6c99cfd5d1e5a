import math

import pytest

import ropecore

CONFIG = {"model_type": "qwen", "seq_length": 2048, "kv_channels": 64, "rotary_emb_base": 10000}


def frequencies(config, **options):
    return ropecore.load(config, **options).rotary().spec.inv_freq


@pytest.mark.parametrize("length", [1, 2048, 2049, 4096, 4097, 8193, 1_000_000])
def test_the_base_follows_the_length(length):
    alpha = max(2 ** math.ceil(math.log2(length / 2048) + 1) - 1, 1)
    base = 10000 * alpha ** (64 / 62)
    want = [base ** (-i / 32) for i in range(32)]
    assert frequencies(CONFIG, fixed_length=length) == pytest.approx(want, rel=1e-12)


def test_the_steps_can_be_switched_off():
    plain = frequencies(CONFIG, fixed_length=1)
    assert frequencies(CONFIG | {"use_dynamic_ntk": False}, fixed_length=9000) == plain


def test_a_scaling_takes_the_place_of_the_steps():
    scaled = frequencies(CONFIG, fixed_length=9000, rope_scaling={"type": "linear", "factor": 2})
    assert scaled == pytest.approx([f / 2 for f in frequencies(CONFIG, fixed_length=1)])


def test_the_steps_need_the_trained_length():
    with pytest.raises(ropecore.ConfigError, match="seq_length is missing"):
        ropecore.load({"model_type": "qwen"})
