import pytest

import ropecore


def test_a_rotary_dim_is_refused():
    config = {"model_type": "llama", "rotary_dim": 64}
    with pytest.raises(ropecore.ConfigError, match="rotary_dim would be ignored"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["rotary_dim"])
    assert model.specs == ropecore.load({"model_type": "llama"}).specs
