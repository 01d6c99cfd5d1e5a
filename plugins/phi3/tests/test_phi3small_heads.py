import pytest

import ropecore


def test_the_heads_are_derived_whatever_head_dim_says():
    with pytest.raises(ropecore.ConfigError, match="head_dim would be ignored"):
        assert ropecore.load({"model_type": "phi3small", "head_dim": 64}).rotary().head_dim == 128
