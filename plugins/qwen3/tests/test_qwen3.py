import ropecore


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_a_hybrid_names_its_layer_types():
    model = load("qwen3_next", num_hidden_layers=4)
    assert model.layers == (None, None, None, "full_attention")
    assert model.rotary("linear_attention") is None


def test_qwen3_asr_as_released_has_one_axis_and_its_base():
    block = {"interleaved": True, "mrope_interleaved": True, "mrope_section": [24, 20, 20]}
    text = {"model_type": "qwen3_asr_text", "rope_theta": 1e6, "rope_scaling": block}
    model = load("qwen3_asr", thinker_config={"text_config": text})
    assert not model.supports_mrope
    assert model.rotary().spec == ropecore.get_rope(head_dim=128, base=1e6).spec
