import pytest

import ropecore

CONFIG = {"model_type": "glm4_moe_lite", "head_dim": 32}


def test_head_dim_is_another_name_for_the_rotated_head():
    assert ropecore.load(CONFIG).rotary().head_dim == 32
    with pytest.raises(ropecore.ConfigError, match="head_dim is 32, but qk_rope_head_dim is 64"):
        ropecore.load(CONFIG | {"qk_rope_head_dim": 64})
