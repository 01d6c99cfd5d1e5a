import ropecore


def test_omni_rotates_as_its_language_model_does():
    for written, model_type in [(None, "qwen3_vl_text"), ("cosmos3_edge_text",) * 2]:
        omni = ropecore.load({"model_type": "cosmos3_omni", "text_config": {"model_type": written}})
        alone = ropecore.load({"model_type": model_type})
        assert (omni.specs, omni.layers) == (alone.specs, alone.layers)
