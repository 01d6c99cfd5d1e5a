import pytest

import ropecore

SIZES = {"hidden_size": 320, "num_attention_heads": 10, "max_position_embeddings": 4096}


@pytest.mark.parametrize(
    "mark", [{"use_mla": False}, {"qk_nope_head_dim": 0, "qk_rope_head_dim": 0}]
)
def test_without_latent_attention_it_rotates_as_llama_does(mark):
    config = SIZES | {"rope_scaling": {"type": "yarn", "factor": 4}}
    llama = ropecore.load(config, architecture="llama")
    assert ropecore.load(config | mark, architecture="deepseek_v2").specs == llama.specs
