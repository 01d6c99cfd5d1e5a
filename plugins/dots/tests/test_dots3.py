import pytest

import ropecore

YARN = {"rope_type": "yarn", "factor": 40, "original_max_position_embeddings": 4096}


def test_sliding_layers_keep_their_base_under_a_scaling():
    model = ropecore.load({"model_type": "dots3_note", "rope_scaling": YARN})
    assert model.specs["sliding_attention"].inv_freq[1] == pytest.approx(50_000 ** (-1 / 32))


def test_a_fraction_that_restates_the_width_loads():
    model = ropecore.load({"model_type": "dots3_note", "partial_rotary_factor": 0.25})
    assert {spec.rotary_dim for spec in model.specs.values()} == {64}
