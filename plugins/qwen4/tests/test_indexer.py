import pytest

import ropecore


def test_an_indexer_narrower_than_the_rotated_channels_is_an_error():
    with pytest.raises(ropecore.ConfigError, match=r"indexer_head_dim is 128.* 256 rotated"):
        ropecore.load({"model_type": "qwen4_text", "indexer_head_dim": 128})


def test_the_experimental_model_has_no_default_indexer():
    assert list(ropecore.load({"model_type": "qwen4_exp"}).specs) == ["indexed_attention"]
    assert ropecore.load({"model_type": "qwen4"}).specs["indexer"].head_dim == 256
