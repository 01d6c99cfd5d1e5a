import numpy as np
import pytest
import torch

import ropecore

CONFIG = {"model_type": "glm4", "num_hidden_layers": 40, "head_dim": 128}
CHATGLM = {"model_type": "chatglm", "kv_channels": 128, "seq_length": 32768}


def test_all_40_layers_rotate_the_same_64_channels():
    model = ropecore.load(CONFIG)
    q = torch.ones(1, 1, 128)
    outs = [model.rotary(layer)(torch.tensor([5000]), q)[0] for layer in range(40)]
    assert (outs[0] != q).flatten().tolist() == [True] * 64 + [False] * 64
    assert all(torch.equal(out, outs[0]) for out in outs)


@pytest.mark.parametrize("config", [CONFIG, CHATGLM])
def test_frequencies_are_those_of_the_rotated_half(config):
    spec = ropecore.load(config).rotary().spec
    np.testing.assert_allclose(spec.inv_freq, 1e4 ** (-np.arange(0, 64, 2) / 64), rtol=1e-14)


def test_rotary_dim_cannot_be_halved_in_place():
    rope = ropecore.load(CONFIG).rotary()
    for target in (rope, rope.spec):
        with pytest.raises(AttributeError, match=r"Build a new one with ropecore\.get_rope"):
            target.rotary_dim //= 2
    assert rope.rotary_dim == 64


def test_an_ambiguous_ratio_needs_a_name():
    config = CHATGLM | {"rope_ratio": 16}
    with pytest.raises(ropecore.ConfigError, match="put 'chatglm3' or 'chatglm2'"):
        ropecore.load(config)
    third, second = (ropecore.load(config | {"_name_or_path": f"chatglm{n}"}) for n in (3, 2))
    assert third.rotary().spec.inv_freq[1] == pytest.approx(16e4 ** (-2 / 64))
    assert second.rotary().spec.inv_freq[0] == 1 / 16


def test_the_first_chatglm_is_refused():
    with pytest.raises(ropecore.ConfigError, match="position_encoding_2d"):
        ropecore.load(CHATGLM | {"position_encoding_2d": True})


def test_a_block_that_rope_ratio_replaces_is_refused():
    config = {"model_type": "chatglm", "_name_or_path": "chatglm2-6b-32k", "rope_ratio": 16}
    with pytest.raises(ropecore.ConfigError, match="rope_parameters would be ignored"):
        ropecore.load(config | {"rope_parameters": {"rope_type": "yarn", "factor": 4}})
