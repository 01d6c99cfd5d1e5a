"""A language model inside a wrapper that no plugin knows, loaded with `architecture=`."""

import pytest

import ropecore
from ropecore import ConfigError, registry

TEXT = {"rope_theta": 7777, "hidden_size": 512, "num_attention_heads": 8, "seq_length": 64}
FAMILIES = [
    "bailing_hybrid",
    "chatglm",
    "cohere2",
    "cohere2_moe",
    "deepseek_v3",
    "deepseek_v4",
    "gemma3_text",
    "glm4",
    "granite_swa",
    "hunyuan_v1_dense",
    "llama",
    "llama4_text",
    "nanochat",
    "olmo3",
    "phi3",
    "phi3small",
    "phimoe",
    "qwen",
    "qwen2",
    "roformer",
]


@pytest.mark.parametrize("family", FAMILIES)
def test_nested_equals_flat(family):
    text = TEXT | {"num_hidden_layers": 8}
    options = {"architecture": family, "ignore": ["rope_theta", "llm_config.rope_theta"]}
    flat, nested = (ropecore.load(config, **options) for config in (text, {"llm_config": text}))
    assert (nested.specs, nested.layers) == (flat.specs, flat.layers)


def test_a_section_that_lies_deeper_is_refused():
    with pytest.raises(ConfigError, match=r"thinker_config.text_config would be ignored"):
        ropecore.load({"thinker_config": {"text_config": TEXT}}, architecture="qwen2")


def test_a_plugin_that_reads_only_flat_configs_is_refused():
    class Flat:
        @ropecore.hookimpl
        def rope_config(self, config):
            return ropecore.RopeLayout.uniform(ropecore.rotary_spec(config, head_dim=8))

    registry.register(Flat(), "flat")
    try:
        with pytest.raises(
            ConfigError, match="text_config would be ignored: flat would be read without it"
        ):
            ropecore.load({"text_config": TEXT}, architecture="flat")
    finally:
        registry.unregister("flat")
