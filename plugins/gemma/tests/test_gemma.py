import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 8.0}


def test_a_flat_scaling_slows_only_the_full_attention_layers():
    model = ropecore.load({"model_type": "gemma3"}, rope_scaling=LINEAR)
    assert [model.rotary(layer).spec.inv_freq[0] for layer in (4, 5)] == [1, 1 / 8]


@pytest.mark.parametrize(
    "keys", [{"rope_scaling": LINEAR}, {"rope_parameters": {"full_attention": LINEAR}}]
)
def test_context_length_counts_the_files_linear_factor_once(keys):
    config = {"model_type": "gemma3_text", "max_position_embeddings": 131072, **keys}
    assert ropecore.load(config).context_length == 131072
    assert ropecore.load(config, rope_scaling={"factor": 16}).context_length == 262144


def test_gemma4_keeps_its_still_pairs_under_a_factor():
    scaling = {"rope_type": "proportional", "factor": 2}
    spec = ropecore.load({"model_type": "gemma4"}, rope_scaling=scaling).specs["full_attention"]
    assert spec.inv_freq[:64] == pytest.approx([1e6 ** (-i / 256) / 2 for i in range(64)])
    assert spec.inv_freq[64:] == (0,) * 192


def test_gemma4_refuses_a_scaling_that_would_move_its_still_pairs():
    with pytest.raises(ropecore.ConfigError, match="Use 'proportional'"):
        ropecore.load({"model_type": "gemma4"}, rope_scaling=LINEAR)


def test_gemma4_refuses_a_sliding_last_layer():
    config = {"model_type": "gemma4_text", "num_hidden_layers": 2}
    config["layer_types"] = ["sliding_attention"] * 3
    with pytest.raises(ropecore.ConfigError, match="gives the last layer full_attention"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["layer_types"])
    assert model.layers == ("sliding_attention", "full_attention")
