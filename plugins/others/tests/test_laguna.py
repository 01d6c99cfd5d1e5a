import pytest

import ropecore

FULL = {"rope_type": "default", "rope_theta": 5e5, "partial_rotary_factor": 0.5}
SLIDING = {"rope_type": "linear", "factor": 2.0, "rope_theta": 3e4, "partial_rotary_factor": 0.25}
KEYED = {"rope_parameters": {"full_attention": FULL, "sliding_attention": SLIDING}}


def load(**keys):
    layers = {"num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"]}
    return ropecore.load({"model_type": "laguna", **layers, **keys})


@pytest.mark.parametrize("others", [{"rope_parameters": FULL}, KEYED])
def test_the_original_key_gives_what_a_keyed_block_gives(others):
    assert not ropecore.differences(load(swa_rope_parameters=SLIDING, **others), load(**KEYED))


def test_two_blocks_for_the_sliding_layers_must_agree():
    with pytest.raises(ropecore.ConfigError, match="swa_rope_parameters differs"):
        load(swa_rope_parameters=SLIDING | {"rope_theta": 1e4}, **KEYED)


@pytest.mark.parametrize("key", ["rope_thta", "beta_fast"])
def test_an_unread_key_in_that_block_is_refused(key):
    with pytest.raises(ropecore.ConfigError, match=f"swa_rope_parameters.{key}"):
        load(swa_rope_parameters=SLIDING | {key: 5})
