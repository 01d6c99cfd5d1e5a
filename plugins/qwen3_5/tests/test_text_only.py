import pytest
import torch

import ropecore

IMAGE = 248056


@pytest.mark.parametrize(
    ("architecture", "model_type"),
    [("Qwen3_5ForCausalLM", "qwen3_5"), ("Qwen3_5MoeForCausalLM", "qwen3_5_moe")],
)
def test_a_text_only_checkpoint_rotates_text_as_the_whole_model_does(architecture, model_type):
    alone = ropecore.load({"architectures": [architecture], "model_type": f"{model_type}_text"})
    whole = ropecore.load({"model_type": model_type})
    assert not alone.supports_mrope
    assert alone.layers == whole.layers

    one_axis = alone.positions([5, IMAGE, 7]).ids  # With no vision tower, this is a word.
    three_axes = whole.positions([5, 6, 7]).ids
    assert one_axis.tolist() == [[0, 1, 2]]
    q = torch.linspace(-1, 1, 256).repeat(3, 2, 1)
    for ids in (one_axis, three_axes):
        torch.testing.assert_close(alone.rotary()(ids, q)[0], whole.rotary()(three_axes, q)[0])


def test_an_unknown_layer_type_is_named():
    config = {"model_type": "qwen3_5_text", "num_hidden_layers": 1, "layer_types": ["conv"]}
    with pytest.raises(ropecore.ConfigError, match="layer_types gives layer 0 the type 'conv'"):
        ropecore.load(config)
