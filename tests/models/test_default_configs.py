"""Strictness turns away no ordinary file: transformers' default config of every served type."""

import itertools
import json

import pytest
from support.differential import needs_transformers, refusal

import ropecore
from ropecore.plugin_system import resolver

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


@pytest.fixture(scope="module")
def defaults():
    from transformers import CONFIG_MAPPING

    names = set(filter(ropecore.registry.supports, CONFIG_MAPPING.keys())) - set(INCOMPLETE)
    return {name: CONFIG_MAPPING[name]() for name in sorted(names)}


def saved(config):
    return json.loads(config.to_json_string(use_diff=False))


def with_own_bases(section, bases):
    """Each part of the model gets a base that no other has."""
    changed = {key: value for key, value in section.items() if key != "layer_rope_theta"}
    for key, value in changed.items():
        if key == "rope_parameters" and "rope_theta" in (value or ()):
            changed[key] = value | {"rope_theta": next(bases)}
        elif key.endswith("config") and isinstance(value, dict):
            changed[key] = with_own_bases(value, bases)
    return changed


def test_the_object_and_the_file_load_alike(defaults):
    for name, config in defaults.items():
        assert not ropecore.differences(ropecore.load(config), ropecore.load(saved(config))), name


def test_another_parts_base_is_no_unread_key(defaults):
    from transformers import Qwen3OmniMoeConfig

    omni = Qwen3OmniMoeConfig(thinker_config={"text_config": {"head_dim": 128}})
    for config in (*defaults.values(), omni):
        if config.sub_configs:
            changed = ropecore.load(with_own_bases(saved(config), itertools.count(700.0)))
            assert changed.layers == ropecore.load(config).layers, config.model_type


def test_each_language_model_describes_its_attention(defaults):
    languages = (name for name in defaults if resolver.owner(name).capability != "axial")
    reasons = {name: why for name in languages if (why := refusal(ropecore.load(defaults[name])))}
    assert list(reasons) == REFUSED
    assert not any("does not describe" in why for why in reasons.values())
