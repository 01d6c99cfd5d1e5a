import pytest

import ropecore


def test_a_rotary_dim_warns():
    with pytest.raises(ropecore.ConfigError, match="rotary_dim would be ignored"):
        model = ropecore.load({"model_type": "llama", "rotary_dim": 64})
    assert model.specs == ropecore.load({"model_type": "llama"}).specs
