"""The plain text models and the wrappers, and what transformers needs in order to build each."""

import copy
import json

TEXT_MODELS = """
    apertus apertus1p5_text arcee aria_text bamba bitnet blt_global_transformer blt_local_decoder
    blt_local_encoder blt_patcher chameleon codegen cohere cohere_asr_v2_decoder csm
    csm_depth_decoder_model cwm dbrx deepseek_ocr2_text dia_decoder dia_encoder diffllama doge dots1
    emu3_text_model ernie4_5 ernie4_5_moe esm esmc eurobert evolla exaone falcon falcon_h1 flex_olmo
    gemma gemma2 gpt_neox gpt_neox_japanese gpt_oss gptj gradium_phonon_tts granite
    granite4_vision_text granite_docling_text granitemoe granitemoehybrid granitemoeshared gte
    helium higgs_audio_v2 hrm_text hy_v3 hyperclovax idefics internlm3 iquestcoder jais2 jetmoe
    jina_embeddings_v3 kyutai_speech_to_text lfm2 lfm2_moe llama minicpm5_moe minimax minimax_m2
    minimax_m3_vl_text ministral ministral3 mistral mixtral mllama_text_model molmo3_text moonshine
    moonshine_streaming moshi muse_glimmer_assistant nemotron nomic_bert olmo olmo2 olmo_hybrid
    olmoe openai_privacy_filter param2moe persimmon phi pocket_tts qwen3 qwen3_moe qwen3_next
    recurrent_gemma sarvam_moe seed_oss solar_open stablelm starcoder2 t5_gemma_module
    unlimited_ocr_text vaultgemma voxtral_realtime_text zamba2
""".split()  # noqa: SIM905
WRAPPERS = """
    apertus1p5 aria audioflamingo3 aya_vision blt cohere2_vision cohere_asr_v2 colmodernvbert
    colpali deepseek_ocr2 deepseek_vl deepseek_vl_hybrid dia emu3 esmfold2 exaone4_5 fast_vlm
    fun_asr_nano fuyu gemma4_assistant gemma4_unified_assistant glmasr got_ocr2 granite4_vision
    granite_docling granite_speech granite_speech_plus hyperclovax_vision_v2 idefics2 idefics3
    internvl janus jev kimi_k25 lfm2_vl lfm3_vl lighton_ocr llava llava_next llava_next_video
    llava_onevision llava_onevision1_5 minicpm_ocr minicpmv4_6 minimax_m3_vl mistral3 mllama
    modernvbert molmo3 moss_transcribe_diarize musicflamingo omniasr ovis2 ovis2_5 paligemma
    pe_audio pe_audio_video pe_video perception_lm pi0 pi05 pp_chart2table qianfan_ocr qwen2_audio
    shieldgemma2 smolvlm t5gemma ultravbert unlimited_ocr vibevoice vibevoice_asr video_llama_3
    video_llava vipllava voxtral voxtral_realtime qwen3_asr
""".split()  # noqa: SIM905

SOME_ATTENTION = {"num_hidden_layers": 3, "layer_types": ["mamba", "attention", "mamba"]}
DENSE = {"num_hidden_layers": 2, "mlp_layer_types": ["dense", "dense"]}

# Keys without which transformers builds no model, or one that does not rotate.
NEEDS = {
    "bamba": {"attn_layer_indices": [1, 6]},
    "chameleon": {"vocabulary_map": {"<image>": 3}},
    "dbrx": {"attn_config": {"rope_theta": 10000.0, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": DENSE,
    "dots1": {"n_routed_experts": 2, "n_shared_experts": 1, "num_experts_per_tok": 1},
    "esm": {"vocab_size": 33, "pad_token_id": 1, "position_embedding_type": "rotary"},
    "granitemoehybrid": SOME_ATTENTION | {"position_embedding_type": "rope"},
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "minimax_m3_vl_text": {"partial_rotary_factor": 0.5},
    "ministral": {"head_dim": 128},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "nemotron": {"num_key_value_heads": 8},
    "t5_gemma_module": {"dropout_rate": 0.0, "cross_attention_hidden_size": 64},
    "zamba2": {"use_mem_rope": True},
}
WRAPPER_NEEDS = {
    "minimax_m3_vl": {"text_config": NEEDS["minimax_m3_vl_text"]},
    "gemma4_assistant": {
        "text_config": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
    },
}
SECTIONS = (
    "vlm_config",
    "text_config",
    "global_config",
    "decoder_config",
    "decoder",
    "esmc_config",
)


def table_variants(model_type):
    """`differential.variants`, with the other keys that must follow a change kept in step."""
    from support.differential import variants

    configs = variants(model_type, **NEEDS.get(model_type, {}))
    changed = configs["changed"]
    if "flow_head_config" in changed:
        changed["flow_head_config"]["condition_dim"] = changed["hidden_size"]
    if "mamba_expand" in changed and "mamba_d_head" in changed and not changed.get("mamba_d_ssm"):
        changed["mamba_d_head"] *= 2
    if model_type == "recurrent_gemma":  # transformers refuses to scale it.
        changed["rope_parameters"] = {"rope_theta": 777.0}
    if model_type == "dbrx":
        changed["attn_config"]["rope_theta"] = changed["rope_parameters"]["rope_theta"]
    return configs


def language_section(config):
    """The language model's config, as transformers reads it from a wrapper's."""
    from transformers import CONFIG_MAPPING

    parsed = CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))
    while key := next((key for key in SECTIONS if key in parsed.sub_configs), None):
        parsed = getattr(parsed, key)
    return json.loads(parsed.to_json_string(use_diff=False))


def wrapper_variants(model_type):
    """The saved config, one with no section, an empty section, and another base and scaling."""
    from support.differential import saved_config

    needs = WRAPPER_NEEDS.get(model_type, {})
    saved = saved_config(model_type, **needs)
    bare = {"model_type": model_type, **needs}
    empty, other = copy.deepcopy(bare), copy.deepcopy(saved)
    inner, section = empty, other
    while key := next((key for key in SECTIONS if key in section), None):
        section = section[key]
        inner = inner.setdefault(key, {})
        inner["model_type"] = section["model_type"]
    block = section["rope_parameters"]
    for part in [part for part in block.values() if isinstance(part, dict)] or [block]:
        part["rope_theta"] = 777.0
        if part["rope_type"] == "default":
            part.update(rope_type="linear", factor=3.0)
    if model_type == "fun_asr_nano":  # It must equal the adaptor's.
        inner["hidden_size"] = section["hidden_size"]
    return {"saved": saved, "bare": bare, "empty": empty, "changed": other}
