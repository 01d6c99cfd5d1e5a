"""Configs that are read as another model than the one that they describe."""

import pytest
from support.small_configs import TEXT, VISION, without

import ropecore
from ropecore import ConfigError

SMALL = {"hidden_size": 256, "num_attention_heads": 4}
TOWER = SMALL | {"head_dim": 128, "num_hidden_layers": 2, "patch_size": 16}


@pytest.mark.parametrize(
    ("architecture", "config", "looks_like"),
    [
        ("llama", {"dim": 4096, "n_heads": 32, "n_layers": 32}, "which llama_params reads"),
        ("deepseek_v3", {"dim": 64, "n_heads": 4, "n_layers": 2}, "which llama_params reads"),
        ("mistral", {"dim": 64, "n_heads": 4, "n_layers": 2, "head_dim": 16}, "llama_params"),
        ("llama", {"embed_dim": 512, "num_heads": 8}, "another format's"),
        ("qwen3", {"hidden_size": 512, "num_heads": 8}, "another format's"),
        ("llama", {"hiddenSize": 512, "numHeads": 8}, "another format's"),
        ("gpt_neox", {"hidden-size": 512, "num-attention-heads": 8}, "another format's"),
        ("llama", {"hidden_dim": 512, "num_attention_heads": 8}, "another format's"),
        ("llama", {"hidden_size": 512, "num_q_heads": 8}, "another format's"),
        ("mllama", {"hidden_size": 64, "attention_heads": 4, "patch_size": 14}, "tower"),
        ("llama", {"llama.embedding_length": 512}, "another format's"),
        ("llama", {"model": {"hidden_size": 512, "num_attention_heads": 8}}, "another format's"),
        ("qwen3_vl", {"depth": 24, "hidden_size": 64, "num_heads": 4, "patch_size": 16}, "tower"),
        ("qwen3", {"hidden_size": 64, "num_attention_heads": 4, "patch_size": 16}, "tower"),
        ("mistral3", TOWER, "tower"),
        ("qwen2_vl", TOWER, "tower"),
        ("gemma3", {"text_config": TOWER}, "tower"),
        ("llama", SMALL | {"text_config": {"rope_theta": 5e5}}, "with text_config"),
        ("qwen2_vl", SMALL | {"text_config": {}}, "with text_config"),
        ("llava", SMALL | {"llm_config": {}}, "with llm_config"),
    ],
)
def test_defaults_do_not_stand_in_for_sizes_under_other_keys(architecture, config, looks_like):
    with pytest.raises(ConfigError, match=f"states its sizes as .* looks like .*{looks_like}"):
        ropecore.load(config, architecture=architecture)


@pytest.mark.parametrize(
    "config",
    [
        TEXT | {"num_heads": 2, "depth": 1},
        {"model_type": "llama", "num_heads": 32},
        {"model_type": "llava", "hidden_size": 256, "text_config": {}},
        SMALL | {"model_type": "llava", "text_config": {"hidden_size": 4096}},
        {"model_type": "llava", "vision_config": {"width": 8, "heads": 2, "patch_size": 4}},
    ],
)
def test_other_keys_are_harmless_where_no_default_contradicts_them(config):
    assert ropecore.load(config).specs["default"].head_dim == 128


@pytest.mark.parametrize(
    "names",
    [
        {"architectures": ["LlamaForCausalLM"], "model_type": "cohere"},
        {"architectures": ["LlamaForCausalLM"], "model_type": "qwen2_vl"},
        {"architectures": ["LlamaForCausalLM"], "model_type": "smollm3", "num_hidden_layers": 4},
        {"architectures": ["LlamaForCausalLM", "GlmForCausalLM"]},
    ],
)
def test_names_that_rotate_differently_are_refused_until_one_is_chosen(names):
    with pytest.raises(ConfigError, match="differs from 'LlamaForCausalLM'"):
        ropecore.load(TEXT | names)
    assert ropecore.load(TEXT | names, architecture="llama").specs == ropecore.load(TEXT).specs


def test_names_with_the_same_specs_and_another_position_rule_are_refused():
    with pytest.raises(ConfigError, match="names 'qwen2_vl', which differs"):
        ropecore.load(VISION | {"model_type": "qwen2_vl"})


def test_names_in_the_language_models_section_are_compared_too():
    with pytest.raises(ConfigError, match=r"text_config\.architectures names 'Qwen2ForCausalLM'"):
        ropecore.load({"model_type": "llava", "text_config": TEXT | {"model_type": "cohere"}})


def test_names_that_agree_only_on_the_rotation_have_no_attention():
    names = {"architectures": ["LlamaForCausalLM"], "model_type": "qwen3", "head_dim": 128}
    model = ropecore.load(TEXT | names)
    assert model.specs == ropecore.load(TEXT).specs
    with pytest.raises(ConfigError, match="model_type names 'qwen3'"):
        model.attention(0)


@pytest.mark.parametrize(
    "keys",
    [
        {"architectures": ["AcmeForCausalLM"], "vision_config": {"depth": 2}},
        {"architectures": ["AcmeForCausalLM"], "image_token_id": 7},
        {"architectures": ["AcmeVLForConditionalGeneration"]},
        {"model_type": "acme_omni"},
        {"architectures": ["Qwen2Eyes"], "text_config": SMALL, "visual": {"depth": 2}},
    ],
)
def test_an_unknown_model_that_takes_images_is_not_read_as_its_text_type(keys):
    config = without(TEXT, "rope_theta") | keys
    with pytest.raises(ConfigError, match="takes images, and which no plugin knows"):
        ropecore.load(config)
    assert not ropecore.load(config, architecture="qwen2").supports_mrope


@pytest.mark.parametrize(
    ("model_type", "text"),
    [("llava", {}), ("gemma3", {"model_type": "gemma3_text"}), ("qwen2_vl", {})],
)
def test_a_known_vision_model_may_have_a_new_head(model_type, text):
    config = {"model_type": model_type, "text_config": text, "vision_config": {"depth": 2}}
    headed = ropecore.load(config | {"architectures": ["AcmeForRanking"]})
    assert headed.specs == ropecore.load(config).specs


@pytest.mark.parametrize("model_type", ["mistral", "qwen2", "unknown_to_all"])
def test_names_that_rotate_alike_are_silent(model_type):
    names = {"architectures": ["LlamaForCausalLM"], "model_type": model_type}
    assert ropecore.load(TEXT | names).architecture == "LlamaForCausalLM"


def test_a_plugin_may_say_that_it_borrows_the_model_type():
    class Draft:
        @ropecore.hookimpl
        def rope_config(self, config):
            config.ignore("model_type")
            return ropecore.RopeLayout.uniform(ropecore.rotary_spec(config, pairing="adjacent"))

    ropecore.registry.register(Draft(), "Draft")
    try:
        model = ropecore.load(TEXT | {"architectures": ["Draft"]})
    finally:
        ropecore.registry.unregister("Draft")
    assert model.specs["default"].pairing == "adjacent"


def test_a_formats_sizes_do_not_claim_a_model_that_has_a_name():
    with pytest.raises(ropecore.UnknownArchitectureError, match="no_rotary"):
        ropecore.load({"model_type": "no_rotary", "dim": 768, "n_heads": 12, "n_layers": 6})


def test_a_plugin_that_reads_the_other_format_may_leave_its_mlp_width_unread():
    params = {"dim": 128, "n_heads": 4, "n_layers": 2, "head_dim": 64, "hidden_dim": 512}
    params |= {"rope_theta": 5e4}
    model = ropecore.load(params, architecture="PixtralForConditionalGeneration")
    spec = model.rotary().spec
    assert (spec.head_dim, spec.pairing, spec.scaling.base) == (64, "adjacent", 5e4)


@pytest.mark.parametrize(
    ("model_type", "section"),
    [
        *((name, "vision_config") for name in ("llava", "minicpmv4_7", "gemma3n")),
        *((name, "audio_config") for name in ("voxtral", "muse_spark")),
        *((name, "encoder_config") for name in ("granite_speech", "moonshine_streaming")),
        ("emu3", "vq_config"),
    ],
)
def test_a_towers_section_is_no_language_model(model_type, section):
    from transformers import AutoConfig

    tower = AutoConfig.for_model(model_type).to_dict()[section]
    with pytest.raises(ropecore.ConfigError, match="vision or audio tower's"):
        ropecore.load(tower | {"model_type": model_type})


@pytest.mark.parametrize(
    "keys",
    [
        {"model_type": "qwen3_vl_text", "vision_config": {"depth": 2}},
        {"model_type": "qwen2", "siglip_config": {"patch_size": 14}},
    ],
)
def test_an_unknown_model_with_a_tower_is_not_taken_for_its_text_type(keys):
    with pytest.raises(ropecore.ConfigError, match="takes images"):
        ropecore.load(keys | {"architectures": ["AcmeForCausalLM"]})
