import pytest

import ropecore


def test_a_rotary_dim_warns():
    with pytest.warns(ropecore.RopeWarning, match="rotary_dim was ignored"):
        model = ropecore.load({"model_type": "llama", "rotary_dim": 64})
    assert model.specs == ropecore.load({"model_type": "llama"}).specs
