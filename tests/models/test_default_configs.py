"""Strictness turns away no ordinary file: transformers' default config of every served type."""

import json

import pytest
from support.differential import needs_transformers, refusal

import ropecore

pytestmark = [needs_transformers, pytest.mark.slow]

# transformers has no default for these, or one with which it cannot run the model.
INCOMPLETE = """
    cohere_compass cohere_compass_text gemma4_assistant glm46v glm4_moe glm4v glm4v_moe
    glm4v_moe_text glm4v_text glm_image glm_image_text glmga hunyuan_vl hunyuan_vl_text
    qwen3_omni_moe qwen3_omni_moe_text qwen3_omni_moe_thinker
""".split()  # noqa: SIM905
# No AttentionSpec expresses some layer of these.
REFUSED = """
    deepseek_v4 dory dots3_note dots3_note_text kolibri1_1 longcat_flash mimo_v2_flash neomme zaya
""".split()  # noqa: SIM905


def test_each_loads_in_silence_and_describes_its_attention():
    from transformers import CONFIG_MAPPING

    reasons = {}
    for name in sorted(set(filter(ropecore.registry.supports, CONFIG_MAPPING)) - set(INCOMPLETE)):
        config = CONFIG_MAPPING[name]()
        model = ropecore.load(config)
        assert not ropecore.differences(model, ropecore.load(json.loads(config.to_json_string())))
        if not ropecore.registry.supports_axial(name) and (reason := refusal(model)):
            reasons[name] = reason
    assert list(reasons) == REFUSED
    assert not any("does not describe" in reason for reason in reasons.values())
