import pytest

import ropecore


@pytest.mark.parametrize(("model_type", "eps"), [("molmo2_text", 0.5), ("molmo3_text", 1e-6)])
def test_only_molmo2_takes_layer_norm_eps_for_its_norms(model_type, eps):
    assert ropecore.load({"model_type": model_type, "layer_norm_eps": 0.5}).attention(0).eps == eps
