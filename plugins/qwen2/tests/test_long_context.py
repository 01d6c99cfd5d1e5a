import numpy as np
import pytest

import ropecore

CONFIG = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "max_position_embeddings": 32768,
    "rope_theta": 1e6,
}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}


def test_yarn_gives_four_times_the_context():
    assert ropecore.load(CONFIG).context_length == 32768
    assert ropecore.load(CONFIG | {"rope_scaling": YARN}).context_length == 131072
    assert ropecore.load(CONFIG, rope_scaling=YARN).context_length == 131072


@pytest.mark.slow
def test_yarn_has_the_frequencies_of_transformers():
    transformers = pytest.importorskip("transformers")
    from transformers.models.qwen2.modeling_qwen2 import Qwen2RotaryEmbedding

    want = Qwen2RotaryEmbedding(
        transformers.AutoConfig.for_model(**CONFIG, rope_scaling=dict(YARN))
    )
    spec = ropecore.load(CONFIG | {"rope_scaling": YARN}).rotary().spec
    np.testing.assert_allclose(spec.inv_freq, want.inv_freq, rtol=1e-6)
    assert spec.scale == pytest.approx(want.attention_scaling)


def test_a_fraction_is_refused_since_it_has_no_effect():
    config = CONFIG | {"partial_rotary_factor": 0.5}
    with pytest.raises(ropecore.ConfigError, match=r"partial_rotary_factor is 0\.5"):
        ropecore.load(config)
    waived = ropecore.load(config, ignore=["partial_rotary_factor"])
    assert waived.specs == ropecore.load(CONFIG).specs
