import math
from dataclasses import replace

import pytest

from ropecore import Attention, ConfigError, Indexer, LatentModel, LayerPattern

LATENT = LatentModel(
    layers=4, max_position=256, rope_head_dim=16, attention=Attention(v_norm=True, nope_head_dim=48)
)
YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
MAGNITUDE = 1 + 0.1 * math.log(4)


def test_the_step_has_the_whole_scale_and_the_latents_norm(load_with):
    scaling = YARN | {"mscale": 1, "mscale_all_dim": 1}
    step = load_with(LATENT, rope_scaling=scaling, rms_norm_eps=0.1).attention()
    assert step.softmax_scale == pytest.approx(MAGNITUDE**2 / 8)
    assert (step.rotary.head_dim, step.rotary.spec.scale) == (16, 1)
    assert (step.norm, step.v_norm_eps) == (None, 0.1)


@pytest.mark.parametrize(("assumes", "scale"), [(False, MAGNITUDE), (True, 1)])
def test_an_absent_mscale(load_with, assumes, scale):
    block = replace(LATENT, assumes_mscale=assumes)
    spec = load_with(block, rope_scaling=YARN | {"mscale_all_dim": 1}).rotary().spec
    assert spec.scale == pytest.approx(scale)


@pytest.mark.parametrize(
    ("config", "pairing"),
    [({}, "adjacent"), ({"rope_interleave": False}, "half"), ({"rope_interleave": None}, "half")],
)
def test_a_flag_may_decide_the_pairing(load_with, config, pairing):
    assert load_with(replace(LATENT, pairing=None), **config).rotary().spec.pairing == pairing


def test_the_indexer_has_the_layers_angles_and_a_norm_on_k(load_with):
    indexer = Indexer(pairing="half", rotates_last=True, switch="index_topk")
    model = load_with(replace(LATENT, indexer=indexer), index_topk=8, index_head_dim=64)
    step = model.attention("indexer")
    assert (step.spec.inv_freq, step.spec.offset) == (model.rotary().spec.inv_freq, 48)
    assert (step.norm, step.only, step.softmax_scale) == ("layer", "k", 1 / 8)
    assert step.shapes == {"k_weight": (64,), "k_bias": (64,)}


def test_a_config_may_have_no_indexer(load_with):
    indexer = Indexer(pairing=None, switch="index_topk")
    assert list(load_with(replace(LATENT, indexer=indexer)).specs) == ["default"]


def test_linear_layers_have_neither_rotary_nor_step(load_with):
    model = load_with(replace(LATENT, pattern=LayerPattern(usual="linear_attention", period=2)))
    assert model.layers == (None, "full_attention") * 2
    assert [model.attention(i) is None for i in range(2)] == [True, False]


def test_a_fraction_may_restate_the_width(load_with):
    model = load_with(replace(LATENT, whole_head=64), partial_rotary_factor=0.25)
    assert model.rotary().spec.rotary_dim == 16


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"partial_rotary_factor": 0.75}, "0.75, but the 16 channels"),
        ({"rope_interleave": False}, "always 'adjacent'"),
        ({"qk_rope_head_dim": 7}, "must be even"),
        ({"index_head_dim": 8}, "must hold the 16 rotated channels"),
    ],
)
def test_refusals(load_with, config, message):
    with pytest.raises(ConfigError, match=message):
        load_with(replace(LATENT, whole_head=64, indexer=Indexer(pairing="half")), **config)
