import ropecore

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}


def test_yarn_keeps_the_sections_and_they_change_no_frequency():
    config = {
        "model_type": "qwen2_vl",
        "rope_scaling": {"type": "mrope", "mrope_section": [32, 16, 16]},
    }
    spec = ropecore.load(config, rope_scaling=YARN).rotary().spec
    one_axis = ropecore.get_rope(head_dim=128, base=1e6, rope_scaling=YARN).spec
    assert spec.axes == (0,) * 32 + (1,) * 16 + (2,) * 16
    assert (spec.inv_freq, spec.scale) == (one_axis.inv_freq, one_axis.scale)
