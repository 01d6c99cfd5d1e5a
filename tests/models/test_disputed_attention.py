"""Keys that an engine reads to change the step before attention, and transformers does not."""

import pytest

import ropecore


@pytest.mark.parametrize(
    ("model_type", "key", "released", "other"),
    [
        ("hunyuan_v1_dense", "use_qk_norm", True, False),
        ("hunyuan_v1_moe", "use_cla", False, True),
        ("hy_v3", "qk_norm", True, False),
        ("minimax_m2", "use_qk_norm", True, False),
        ("minimax_m2", "qk_norm_type", "per_layer", "per_head"),
        ("minimax_m3_vl_text", "qk_norm_type", "per_head", "per_layer"),
        ("minimax_m3_vl_text", "use_gemma_norm", True, False),
        ("qwen3", "qk_norm", True, False),
    ],
)
def test_only_the_value_on_which_they_agree_has_a_step(model_type, key, released, other):
    plain = {"model_type": model_type}
    assert ropecore.load(plain | {key: released}).attention(0) == ropecore.load(plain).attention(0)
    model = ropecore.load(plain | {key: other})
    assert model.specs == ropecore.load(plain).specs
    with pytest.raises(ropecore.ConfigError, match=f"{key} is {other!r}"):
        model.attention(0)
