"""What the vectors cannot hold: refusals, and the heads that no engine case builds."""

import math

import pytest

import ropecore

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
EAGLE3 = {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama", "head_dim": 16}
SECTIONS = {"rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}}


def expect_plain(spec, base, head_dim, pairing, rotary_dim=None, offset=0):
    pairs = (rotary_dim or head_dim) // 2
    assert spec.inv_freq == pytest.approx([base ** (-i / pairs) for i in range(pairs)])
    assert (spec.head_dim, spec.pairing, spec.offset, spec.scale) == (head_dim, pairing, offset, 1)


def test_the_config_decides_how_many_axes_a_head_has():
    assert ropecore.registry.supports_mrope("LlamaForCausalLMEagle3")
    assert not ropecore.load(EAGLE3).supports_mrope
    head = ropecore.load(EAGLE3 | SECTIONS)
    assert head.supports_mrope
    assert head.positions([7, 8, 9]).ids.tolist() == [[0, 1, 2]] * 3


@pytest.mark.parametrize(
    "media", [{"image_grid_thw": [[1, 2, 2]]}, {"mm_token_type_ids": [0, 1, 0]}]
)
def test_a_head_leaves_media_to_its_target(media):
    with pytest.raises(ropecore.PromptError, match="positions of its target"):
        ropecore.load(EAGLE3 | SECTIONS).positions([7, 8, 9], **media)


@pytest.mark.parametrize("flag", ["is_neox_style", "rope_is_neox_style"])
@pytest.mark.parametrize(
    "name", ["Eagle3LlamaForCausalLM", "DFlashDraftModel", "EagleMistralForCausalLM"]
)
def test_either_flag_sets_the_pairing(name, flag):
    config = {"architectures": [name], "head_dim": 16, flag: False}
    assert ropecore.load(config).rotary().spec.pairing == "adjacent"


@pytest.mark.parametrize("name", ["DFlashDraftModel", "EagleMistralForCausalLM"])
def test_flags_that_disagree_are_refused(name):
    config = {"architectures": [name], "is_neox_style": True, "rope_is_neox_style": False}
    with pytest.raises(ropecore.ConfigError, match="rope_is_neox_style"):
        ropecore.load(config)


def test_a_borrowed_model_type_gives_no_base():
    config = {"architectures": ["DFlashDraftModel"], "model_type": "glm", "head_dim": 16}
    expect_plain(ropecore.load(config | {"rope_theta": 500.0}).rotary().spec, 500, 16, "half")
    with pytest.raises(ropecore.ConfigError, match="rope_theta is missing"):
        ropecore.load(config)


def test_a_head_may_be_nested_as_older_vllm_saves_it():
    inner = {"model_type": "llama", "head_dim": 16, "rope_theta": 500.0}
    config = {"architectures": ["EagleLlamaForCausalLM"], "model_type": "eagle", "model": inner}
    expect_plain(ropecore.load(config).rotary().spec, 500, 16, "half")


def test_a_bundled_dspark_head_overrides_its_targets_keys():
    config = {"model_type": "qwen3", "num_hidden_layers": 9, "rope_theta": 9e5}
    own = {"num_hidden_layers": 2, "head_dim": 16, "rope_theta": 500.0}
    config |= {"dspark_bundle_format": "namespaced", "dspark_config": own}
    head = ropecore.load(config, architecture="LingDSparkModel")
    assert len(head.layers) == 2
    expect_plain(head.rotary().spec, 500, 16, "half")


@pytest.mark.parametrize(
    ("target", "own", "base"),
    [
        ({"rope_theta": 9e5, "rope_scaling": YARN}, {"rope_parameters": {"rope_theta": 500}}, 500),
        ({"rope_parameters": YARN | {"rope_theta": 9e5}}, {"rope_scaling": None}, 9e5),
        ({"rope_parameters": {"rope_theta": 9e5}}, {"rope_theta": 500.0}, 500),
    ],
)
def test_a_bundled_head_overrides_its_target_in_either_spelling(target, own, base):
    config = {"model_type": "qwen3", "head_dim": 16, **target}
    config |= {"dspark_bundle_format": "namespaced", "dspark_config": own}
    head = ropecore.load(config, architecture="LingDSparkModel")
    expect_plain(head.rotary().spec, base, 16, "half")


@pytest.mark.parametrize(
    "blocks",
    [
        {"rope_parameters": {"full_attention": {"rope_theta": 500.0}}},
        {"rope_parameters": {"rope_theta": 9e5}, "swa_rope_parameters": {"rope_theta": 500.0}},
        {"rope_theta": 9e5, "rope_scaling": YARN, "swa_rope_parameters": {"rope_theta": 500.0}},
    ],
)
def test_lagunas_sliding_head_takes_its_own_block_or_else_the_others(blocks):
    config = {"model_type": "laguna", "head_dim": 16, "num_hidden_layers": 1, **blocks}
    config |= {"layer_types": ["sliding_attention"]}
    head = ropecore.load(config, architecture="DFlashLagunaForCausalLM")
    expect_plain(head.rotary(0).spec, 500, 16, "half")


def test_no_layer_of_coheres_head_rotates_for_being_dense():
    config = {"model_type": "cohere2_moe", "num_hidden_layers": 2, "first_k_dense_replace": 1}
    config |= {"layer_types": ["full_attention", "sliding_attention"]}
    head = ropecore.load(config, architecture="EagleCohereForCausalLM")
    assert head.layers == (None, "sliding_attention")


def test_the_head_of_exaone_4_5_rotates_if_no_layer_slides():
    text = {"head_dim": 16, "rope_theta": 500.0, "layer_types": ["full_attention"] * 32}
    head = ropecore.load({"text_config": text}, architecture="Exaone4_5_MTP")
    expect_plain(head.rotary(0).spec, 500, 16, "half")


def test_the_dspark_head_in_a_deepseek_v41_is_not_taken_for_a_dense_one():
    config = {"model_type": "deepseek_v41", "num_hidden_layers": 2, "compress_ratios": [1, 2]}
    config |= {"head_dim": 32, "qk_rope_head_dim": 8, "rope_theta": 500.0}
    head = ropecore.load(config, architecture="DSparkDraftModel")
    expect_plain(head.rotary().spec, 500, 32, "adjacent", rotary_dim=8, offset=24)


@pytest.mark.parametrize("name", ["EagleMistralForCausalLM", "EagleMistralLarge3ForCausalLM"])
def test_a_params_file_has_adjacent_pairs(name):
    params = {"dim": 64, "n_heads": 4, "n_layers": 1, "rope_theta": 500.0}
    expect_plain(ropecore.load(params, architecture=name).rotary().spec, 500, 16, "adjacent")


def test_the_head_of_mistral_large_4_has_no_learned_frequencies():
    params = {"dim": 64, "n_heads": 4, "n_layers": 8, "qk_rope_head_dim": 8, "rope_theta": 500.0}
    params |= {"lerope": True, "nope": "rope,nope", "dsa": {"head_dim": 16}, "mtp": {"n_layers": 3}}
    params["llama_4_scaling"] = {"beta": 0.1, "original_max_position_embeddings": 8}
    head = ropecore.load(params, architecture="MistralLarge4DSparkModel")
    assert head.query_scale([99]) is None
    assert head.layers == ("default",) * 3 and list(head.specs) == ["default"]
    expect_plain(head.rotary().spec, 500, 8, "adjacent")


@pytest.mark.parametrize(
    ("name", "count"),
    [("DeepSeekV4MTPModel", 1), ("DSparkV41DraftModel", 2), ("DSparkDraftModel", 2)],
)
def test_deepseek_v4_heads_do_not_compress_and_are_not_scaled(name, count):
    config = {"model_type": "deepseek_v4", "num_hidden_layers": 2, "compress_ratios": [1, 2, 0, 0]}
    config |= {"head_dim": 32, "qk_rope_head_dim": 8, "rope_theta": 500.0, "rope_scaling": YARN}
    head = ropecore.load(config | {"n_mtp_layers": 2}, architecture=name)
    assert head.layers == ("main",) * count and list(head.specs) == ["main"]
    expect_plain(head.rotary().spec, 500, 32, "adjacent", rotary_dim=8, offset=24)


@pytest.mark.parametrize("name", ["Dots3NoteMTPModel", "Dots3NoteForCausalLMNextN"])
def test_the_head_of_dots3_slides(name):
    config = {"model_type": "dots3_note", "rope_theta": 9e5, "qk_rope_head_dim": 16}
    config |= {"swa_rope_theta": 500.0, "swa_qk_rope_head_dim": 8}
    head = ropecore.load(config, architecture=name)
    assert head.layers == ("sliding_attention",)
    expect_plain(head.rotary().spec, 500, 8, "adjacent")


def test_the_head_of_minimax_m3_is_always_sparse():
    text = {"head_dim": 16, "partial_rotary_factor": 0.5, "rope_theta": 500.0}
    text |= {"num_mtp_modules": 2, "index_head_dim": 32}
    config = {"model_type": "minimax_m3_vl", "text_config": text}
    head = ropecore.load(config, architecture="MiniMaxM3MTP")
    assert len(head.layers) == 2
    expect_plain(head.rotary(0).spec, 500, 16, "half", rotary_dim=8)
    expect_plain(head.specs["indexer"], 500, 32, "half", rotary_dim=8)


def test_the_head_of_glm5_next_has_latent_attention_and_no_rotary():
    text = {"qk_rope_head_dim": 0, "qk_nope_head_dim": 64, "rms_norm_eps": 1e-4}
    head = ropecore.load(
        {"model_type": "glm5_next", "text_config": text}, architecture="Glm5NextMTPModel"
    )
    assert head.layers == (None,)
    assert (head.attention(0).softmax_scale, head.attention(0).v_norm_eps) == (1 / 8, 1e-4)


def test_the_head_of_inkling_2_is_described_by_its_own_section():
    own = {"head_dim": 16, "rope_theta": 500.0, "num_hidden_layers": 3}
    config = {"model_type": "inkling2", "text_config": {"head_dim": 64}, "mtp_config": own}
    head = ropecore.load(config, architecture="Inkling2DSparkModel")
    assert len(head.layers) == 3
    expect_plain(head.rotary().spec, 500, 16, "half")


def test_a_scaling_argument_that_reaches_no_layer_of_the_head_is_refused():
    with pytest.raises(ropecore.ConfigError, match="are not scaled"):
        ropecore.load({}, architecture="DeepSeekV4MTPModel", rope_scaling=YARN)


def test_a_step_head_needs_its_entries_in_the_lists():
    config = {"model_type": "step3p5", "num_hidden_layers": 2, "rope_theta": [500.0, 500.0]}
    with pytest.raises(ropecore.ConfigError, match="no entries for the MTP layers"):
        ropecore.load(config, architecture="Step3p5MTP")


def test_a_muse_spark_head_without_rotary_still_scales_its_queries():
    tuning = {"floor_scale": 8, "q_scale_constant": 0.5, "layers": "global"}
    config = {f"attn_temperature_tuning_{key}": value for key, value in tuning.items()}
    config |= {"model_type": "muse_spark_dspark", "num_hidden_layers": 2}
    head = ropecore.load(config | {"draft_position_mode": "nope", "global_attn_cfg": "[64, 0]"})
    assert head.layers == (None, None)
    assert head.query_scale([31], 0) is None
    assert head.query_scale([3, 31], 1).tolist() == pytest.approx([1, 1 + 0.5 * math.log(4)])
