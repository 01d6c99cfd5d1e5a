import pytest

import ropecore


def test_a_head_dim_that_the_code_does_not_read_is_refused():
    config = {"model_type": "phi3small", "head_dim": 64}
    with pytest.raises(ropecore.ConfigError, match="head_dim would be ignored"):
        ropecore.load(config)
    assert ropecore.load(config, ignore=["head_dim"]).rotary().head_dim == 128
