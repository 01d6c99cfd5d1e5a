import pytest

import ropecore


def test_the_head_is_the_rotated_part_whatever_head_dim_says():
    model = ropecore.load({"model_type": "hy_v4_vl_text", "head_dim": 256})
    indexer = model.specs["indexer"]
    assert model.rotary().spec.head_dim == 64
    assert (indexer.head_dim, indexer.offset, indexer.rotary_dim) == (128, 64, 64)


def test_an_indexer_narrower_than_the_rotated_channels_is_an_error():
    with pytest.raises(ropecore.ConfigError, match=r"index_head_dim is 32.* 64 rotated"):
        ropecore.load({"model_type": "hy_v4_vl_text", "index_head_dim": 32})


def test_a_draft_heads_latent_takes_the_stated_eps():
    head = ropecore.load({"model_type": "hy_v4", "rms_norm_eps": 1e-3}, architecture="HYV4MTPModel")
    assert head.attention(0).v_norm_eps == 1e-3
