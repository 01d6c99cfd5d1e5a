"""Small configs for the models with images, audio or video that only the engines serve."""

from . import text_cases as text
from .case import Case, both, small
from .text_cases import BASE, EXPERTS, FULL, INDEXER, LATENT, SCALED, SCALED_LATENT, SLIDING, YARN

CHUNKED = {"rope_type": "default", "mrope_section": [8, 12, 12]}
INTERLEAVED = {"rope_type": "default", "mrope_section": [14, 10, 8], "mrope_interleaved": True}
VISION = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "image_size": 56,
    "patch_size": 14,
}
SIGLIP = {"model_type": "siglip_vision_model", **VISION}
# Token ids and the merge size are unlike every family's defaults.
GRIDS = {
    "image_token_id": 200,
    "video_token_id": 201,
    "vision_start_token_id": 202,
    "vision_end_token_id": 203,
    "vision_config": {"spatial_merge_size": 3},
}


def inner(model_type, architecture, **keys):
    return small(model_type, architectures=[architecture], **keys)


def of(architecture):
    """The config that the text models' cases have for this language model."""
    return next(case.file() for case in text.CASES if case.architecture == architecture)


LLAMA = inner("llama", "LlamaForCausalLM", **SCALED)
MISTRAL = inner("mistral", "MistralForCausalLM", **SCALED)
QWEN2 = inner("qwen2", "Qwen2ForCausalLM", **BASE, rope_scaling=YARN)
QWEN3 = inner("qwen3", "Qwen3ForCausalLM", **SCALED)
DEEPSEEK = inner("deepseek_v2", "DeepseekV2ForCausalLM", **SCALED_LATENT)
NO_LATENT = inner("deepseek_v2", "DeepseekV2ForCausalLM", **LATENT) | {
    "topk_method": "greedy",
    "use_mla": False,
    "kv_lora_rank": None,
    "q_lora_rank": None,
    "qk_nope_head_dim": 0,
    "qk_rope_head_dim": 0,
    "v_head_dim": 0,
}
LING_3 = text.LING_3 | {"rope_scaling": text.LATENT_YARN}
LFM3 = small("lfm3", num_hidden_layers=5, head_dim=64)
DEEPSEEK_4 = (
    EXPERTS
    | INDEXER
    | BASE
    | {
        "compress_rope_theta": 90_000.0,
        "rope_scaling": YARN,
        "head_dim": 512,
        "qk_rope_head_dim": 64,
        "q_lora_rank": 128,
        "o_lora_rank": 128,
        "o_groups": 1,
        "num_key_value_heads": 1,
        "sliding_window": 128,
        "hc_eps": 1e-6,
        "hc_mult": 4,
        "hc_sinkhorn_iters": 2,
        "swiglu_limit": 10.0,
        "scoring_func": "sqrtsoftplus",
    }
)


def nested(model_type, language_model, key="text_config", **keys):
    return {"model_type": model_type, key: language_model, "vision_config": SIGLIP, **keys}


def flat(model_type, language_model, **keys):
    own = {key: value for key, value in language_model.items() if key != "architectures"}
    return own | {"model_type": model_type, "vision_config": SIGLIP, **keys}


def vllm(architecture, config, variant="", within="language_model", **options):
    return Case("vllm", architecture, config, variant, within=within, **options)


def sglang(architecture, config, variant="", within="language_model", **options):
    return Case("sglang", architecture, config, variant, within=within, **options)


def internvl(model_type, language_model, key="llm_config"):
    sizes = {
        "force_image_size": 56,
        "downsample_ratio": 0.5,
        "ps_version": "v2",
        "select_layer": -1,
    }
    return nested(model_type, language_model, key, **sizes)


def deepseek_vl(model_type, language_model, **keys):
    return {
        "model_type": model_type,
        "language_config": language_model,
        "tile_tag": "2D",
        "projector_config": {"n_embed": 128},
        **keys,
    }


def minicpm(model_type, language_model, **keys):
    return flat(model_type, language_model, query_num=64, drop_vision_last_layer=False, **keys)


ADAPTED = MISTRAL | {"model_type": "transformer"}
PIXTRAL = VISION | {"num_channels": 3, "rope_theta": 1e4, "image_token_id": 200}
LLAVA = {"mm_hidden_size": 32, "mm_vision_tower": "none", "text_config": {"model_type": "llama"}}
NESTED = [
    vllm("BagelForConditionalGeneration", nested("bagel", QWEN2, "llm_config")),
    vllm("BeeForConditionalGeneration", nested("Bee", QWEN3)),
    vllm("RForConditionalGeneration", nested("R", QWEN3)),
    vllm(
        "ColUltraVBertForRetrieval",
        nested("ultravbert", small("ultrabert", layer_types=[FULL, SLIDING])),
        within="",
    ),
    vllm(
        "Eagle2_5_VLForConditionalGeneration",
        internvl("eagle_2_5_vl", QWEN2, "text_config") | {"image_token_index": 200},
    ),
    vllm("FunAudioChatForConditionalGeneration", nested("funaudiochat", QWEN3)),
    vllm("H2OVLChatModel", internvl("h2ovl_chat", MISTRAL)),
    vllm("NVLM_D", internvl("NVLM_D", QWEN2)),
    vllm("SkyworkR1VChatModel", internvl("skywork_chat", QWEN2)),
    vllm("HCXVisionV2ForCausalLM", nested("vlm", LLAMA)),
    *both(
        "InternS1ForConditionalGeneration",
        internvl("interns1", QWEN3, "text_config")
        | {
            "vision_feature_layer": -1,
            "vision_config": SIGLIP | {"image_size": [56, 56], "patch_size": [14, 14]},
        },
        within="language_model",
    ),
    sglang(
        "JetVLMForConditionalGeneration",
        nested("jet_vlm", of("JetNemotronForCausalLM")),
        within="llm",
    ),
    vllm("KananaVForConditionalGeneration", nested("kanana-1.5-v", LLAMA)),
    *both(
        "KimiK25ForConditionalGeneration",
        {"model_type": "kimi_k25", "text_config": DEEPSEEK | {"model_type": "kimi_k2"}},
        within="language_model",
    ),
    *both(
        "KimiVLForConditionalGeneration",
        {"model_type": "kimi_vl", "text_config": DEEPSEEK},
        within="language_model",
    ),
    vllm("Lfm3AudioForConditionalGeneration", {"model_type": "lfm3_audio", "lfm": LFM3}),
    vllm("Lfm3OmniForConditionalGeneration", {"model_type": "lfm3_omni", "text_config": LFM3}),
    vllm("LightOnOCRForConditionalGeneration", {"model_type": "mistral3", "text_config": QWEN3}),
    vllm("Llama_Nemotron_Nano_VL", internvl("Llama_Nemotron_Nano_VL", LLAMA)),
    *(
        vllm(
            name,
            internvl(
                "llama_nemotron_vl",
                LLAMA
                | {
                    "model_type": "llama_bidirec",
                    "architectures": ["LlamaBidirectionalModel"],
                    "pooling": "avg",
                    "attention_bias": False,
                    "mlp_bias": False,
                },
            )
            | {"pooling": "avg", "img_context_token_id": 200},
        )
        for name in ("LlamaNemotronVLModel", "LlamaNemotronVLForSequenceClassification")
    ),
    vllm("LlavaOnevision2ForConditionalGeneration", nested("llava_onevision2", QWEN3)),
    sglang(
        "LocateAnythingForConditionalGeneration",
        {"model_type": "locateanything", "text_config": QWEN2},
    ),
    vllm(
        "MiDashengLMModel",
        {
            "model_type": "midashenglm",
            "text_config": small(
                "qwen2_5_omni_text",
                rope_theta=1e6,
                rope_scaling=CHUNKED | {"mrope_section": [4, 6, 6]},
            ),
        },
        within="decoder",
    ),
    vllm("MingV3ASRForConditionalGeneration", {"model_type": "ming_v3_asr", "text_config": LING_3}),
    *(
        vllm(
            name,
            {
                "model_type": "moondream3",
                "config": {
                    "text": {
                        "dim": 192,
                        "n_heads": 4,
                        "n_kv_heads": 4,
                        "n_layers": 2,
                        "ff_dim": 64,
                        "max_context": 2048,
                        **BASE,
                    }
                },
            },
            within="text",
        )
        for name in ("Moondream3ForCausalLM", "HfMoondream")
    ),
    vllm(
        "MossAudioModel", {"model_type": "moss_audio", "language_config": QWEN3, "audio_config": {}}
    ),
    sglang(
        "MultiModalityCausalLM",
        {
            "model_type": "multi_modality",
            "language_config": LLAMA,
            "gen_vision_config": {"params": {"image_token_size": 8, "n_embed": 8}},
        },
    ),
    sglang("NVILAForConditionalGeneration", nested("nvila", QWEN2), within="llm"),
    sglang("NVILALiteForConditionalGeneration", nested("nvila_lite", QWEN2), within="llm"),
    vllm("OpenVLAForActionPrediction", {"model_type": "openvla", "text_config": LLAMA}),
    vllm("Ovis", {"model_type": "ovis", "llm_config": QWEN2}, within="llm"),
    *(
        vllm(name, nested("ovis2_6", QWEN3, "llm_config"), within="llm")
        for name in ("Ovis2_5", "Ovis2_6ForCausalLM")
    ),
    vllm(
        "Ovis2_6_MoeForCausalLM",
        nested(
            "ovis2_6_moe",
            inner("qwen3_moe", "Qwen3MoeForCausalLM", **SCALED, **EXPERTS),
            "llm_config",
        ),
        within="llm",
    ),
    sglang(
        "POINTSV15ChatModel",
        {"model_type": "pointsv1.5_chat", "llm_config": QWEN2, "vision_config": SIGLIP},
        within="llm",
    ),
    sglang("Sarashina2VisionForCausalLM", nested("sarashina2_vision", LLAMA), within="llm"),
    vllm(
        "Step3VLForConditionalGeneration",
        {"model_type": "step3_vl", "text_config": of("Step3TextForCausalLM")},
    ),
    *both(
        "StepVLForConditionalGeneration",
        nested("step_robotics", QWEN3, projector_bias=False, vision_config=SIGLIP | {"width": 8}),
        within="language_model",
    ),
    vllm(
        "Step5ForConditionalGeneration",
        {"model_type": "step5_vl", "text_config": of("Step5ForCausalLM")},
        options={"dtype": "bfloat16"},
    ),
    vllm(
        "PixtralForConditionalGeneration",
        {
            "model_type": "adapted",
            "text_config": ADAPTED,
            "vision_config": PIXTRAL | {"model_type": "transformer"},
        },
    ),
    vllm(
        "PixtralForConditionalGeneration",
        {
            "model_type": "adapted",
            "text_config": of("MistralLarge3ForCausalLM") | {"model_type": "deepseek_v3"},
            "vision_config": PIXTRAL | {"model_type": "transformer"},
        },
        "large",
    ),
    vllm(
        "VoxtralRealtimeGeneration",
        {
            "model_type": "adapted",
            "text_config": ADAPTED,
            "audio_config": {"model_type": "whisper", "downsample_factor": 4},
        },
    ),
    vllm("UltravoxModel", {"model_type": "ultravox", "vocab_size": 256, "text_config": LLAMA}),
    vllm("DeepseekVLV2ForCausalLM", deepseek_vl("deepseek_vl_v2", DEEPSEEK)),
    vllm("DeepseekVLV2ForCausalLM", deepseek_vl("deepseek_vl_v2", NO_LATENT), "tiny"),
    sglang("DeepseekVL2ForCausalLM", deepseek_vl("deepseek_vl_v2", DEEPSEEK)),
    sglang("DeepseekVL2ForCausalLM", deepseek_vl("deepseek_vl_v2", NO_LATENT), "tiny"),
    *(
        vllm(name, deepseek_vl("deepseek_vl_v2", NO_LATENT))
        for name in ("DeepseekOCRForCausalLM", "DeepseekOCR2ForCausalLM")
    ),
    vllm("UnlimitedOCRForCausalLM", deepseek_vl("unlimited-ocr", NO_LATENT)),
    vllm(
        "DeepseekV41ForCausalLM",
        {
            "model_type": "deepseek_v41",
            "text_config": small(
                "deepseek_v41_text",
                **DEEPSEEK_4,
                num_hidden_layers=3,
                compress_ratios=[0, 2, 1],
                kv_source_layer_ids=[1, 2],
                index_source_layer_ids=[1, 2],
            ),
        },
    ),
]
FLAT = [
    vllm(
        "DeepseekV4ForConditionalGeneration",
        small("deepseek_v4", **DEEPSEEK_4, compress_ratios=[0, 4], vision_n_layers=0),
    ),
    vllm("DotsOCRForCausalLM", flat("dots_ocr", QWEN2)),
    sglang("DotsOCRForCausalLM", flat("dots_ocr", QWEN2), within="model"),
    sglang("DotsVLMForCausalLM", flat("dots_vlm", DEEPSEEK, im_span_id=200, video_span_id=201)),
    vllm(
        "FireRedASR2ForConditionalGeneration",
        flat("fireredasr2", QWEN2, encoder_downsample_rate=2),
        within="model.decoder",
    ),
    vllm("FunASRForConditionalGeneration", flat("qwen3", QWEN3), within="model.decoder"),
    vllm(
        "GLM4VForCausalLM",
        {
            "model_type": "chatglm",
            "num_layers": 2,
            "hidden_size": 128,
            "ffn_hidden_size": 128,
            "kv_channels": 32,
            "num_attention_heads": 4,
            "padded_vocab_size": 256,
            "rope_ratio": 5,
            "seq_length": 2048,
            "original_rope": True,
            "vision_config": VISION,
        },
        within="transformer.encoder",
    ),
    *(
        sglang(name, flat("llava_llama", LLAMA, **LLAVA))
        for name in ("LlavaLlamaForCausalLM", "LlavaVidForCausalLM", "YiVLForCausalLM")
    ),
    sglang("LlavaMistralForCausalLM", flat("llava_mistral", MISTRAL, **LLAVA)),
    sglang("LlavaQwenForCausalLM", flat("llava_qwen", QWEN2, **LLAVA)),
    sglang("MiMoV2ASRForCausalLM", flat("qwen2", QWEN2, audio_config={}), within="model"),
    vllm("MiMoV2OmniForCausalLM", small("mimo_v2", **text.MIMO_V2, vision_config={})),
    vllm("MiniCPMV", minicpm("minicpmv", LLAMA), "2.5", "llm"),
    *(
        vllm("MiniCPMV", minicpm("minicpmv", model, version=version), str(version), "llm")
        for version, model in ((2.6, QWEN2), (4.0, LLAMA), (4.5, QWEN3))
    ),
    vllm("MiniCPMO", minicpm("minicpmo", QWEN2, version=2.6), "2.6", "llm"),
    vllm("MiniCPMO", minicpm("minicpmo", QWEN3, version="4.5"), "4.5", "llm"),
    vllm(
        "MolmoForCausalLM",
        small(
            "molmo",
            **BASE,
            embedding_size=256,
            qkv_bias=True,
            attention_layer_norm=False,
            layer_norm_type="rms",
            layer_norm_eps=1e-6,
            norm_after=False,
            weight_tying=False,
        ),
        within="model",
    ),
    vllm("MoonshotKimiaForCausalLM", flat("qwen2", QWEN2)),
]

QWEN3_VL = GRIDS | {
    "text_config": small("qwen3_vl_text", **BASE, head_dim=64, rope_scaling=INTERLEAVED)
}
QWEN3_5_TEXT = text.DELTA_NET | {
    "num_hidden_layers": 4,
    "head_dim": 256,
    "rope_parameters": INTERLEAVED | BASE,
}
QWEN3_5 = GRIDS | {"model_type": "qwen3_5", "text_config": small("qwen3_5_text", **QWEN3_5_TEXT)}
INTERN_S2 = GRIDS | {
    "text_config": small("qwen3_5_moe_text", **QWEN3_5_TEXT, **EXPERTS, num_blocks=1)
}
INTERN_S1 = small("qwen3_vl_moe_text", **BASE, **EXPERTS, head_dim=64)
ASR = {
    "model_type": "qwen3_asr",
    "thinker_config": {
        "model_type": "qwen3_asr",
        "audio_config": {},
        "classify_num": 4,
        "text_config": QWEN3 | {"rope_scaling": None},
    },
}
FLASH = small(
    "hy_v4_flash",
    **EXPERTS,
    layer_types=["deepseek_sparse_attention", SLIDING],
    mlp_layer_types=["dense"] * 2,
    q_lora_rank=128,
    rope_parameters={
        SLIDING: {"rope_type": "default", "rope_theta": 7000.0},
        "deepseek_sparse_attention": {"rope_type": "default", **BASE},
    },
)
# vLLM takes a block for each layer type only with a later transformers than ours.
FLAT_FLASH = FLASH | {"rope_parameters": {"rope_type": "default", **BASE}}
FLASH_VL = {
    "model_type": "hy_v4_flash",
    "image_token_id": 200,
    "video_token_id": 201,
    "vision_config": {"spatial_merge_size": 3},
    "text_config": FLASH
    | {
        "rope_parameters": {
            name: block | INTERLEAVED for name, block in FLASH["rope_parameters"].items()
        }
    },
}
MING = {
    "model_type": "bailingmm_moe_v2_lite",
    "mrope_section": [4, 6, 6],
    "vision_config": {"spatial_merge_size": 3},
    "llm_config": small(
        "bailing_moe_v2",
        **text.BAILING,
        image_patch_token=200,
        video_patch_token=201,
        image_start_token=202,
        video_start_token=204,
    ),
}


def _with_fope(config):
    """vLLM insists on a key of FoPE, and then builds plain M-RoPE wherever there are sections."""
    if text_config := getattr(config, "text_config", None):
        text_config.rope_parameters["fope_sep_head"] = True
    return config


ON_GRIDS = [
    vllm(
        "InternS1ProForConditionalGeneration",
        GRIDS
        | {"model_type": "qwen3_vl_moe", "text_config": INTERN_S1 | {"rope_scaling": INTERLEAVED}},
        options={"hf_overrides": _with_fope},
    ),
    vllm("Alpamayo2Super", {"model_type": "alpamayo2_super", "vlm_config": QWEN3_VL}),
    vllm(
        "Alpamayo2Edge",
        {
            "model_type": "alpamayo2_edge",
            "vlm_config": QWEN3_VL
            | {"text_config": QWEN3_VL["text_config"] | {"model_type": "cosmos3_edge_text"}},
        },
    ),
    vllm(
        "KananaVDecideModel",
        QWEN3_VL | {"model_type": "qwen3_vl", "max_length": 64, "embedding_dimension": 128},
    ),
    vllm("OmniEVIEBackbone", QWEN3_5 | {"head_dims": [8]}),
    vllm("ColQwen3", QWEN3_VL | {"model_type": "colqwen3"}),
    vllm("OpsColQwen3Model", QWEN3_VL | {"model_type": "ops_colqwen3"}),
    vllm("Qwen3VLNemotronEmbedModel", QWEN3_VL | {"model_type": "qwen3_vl_nemotron_embed"}),
    vllm("ClefFlashForJointSchema", QWEN3_5 | {"joint_head_config": {}}),
    vllm("ColQwen3_5", QWEN3_5 | {"retrieval_attention_contract": "causal"}),
    vllm(
        "D3ForSequenceClassification",
        QWEN3_5 | {"decision_config": {"format_version": 1, "codes": ["A"], "token_ids": [5]}},
    ),
    vllm(
        "Qwen3_5ForSlotDecision",
        QWEN3_5
        | {
            "modeling_overrides": {
                "attention": {FULL: "block_bidirectional", "linear_attention": "causal"},
                "readout": "slot_lm",
            }
        },
    ),
    vllm("InternS2PreviewForConditionalGeneration", INTERN_S2 | {"model_type": "qwen3_5_moe"}),
    vllm("InternS2MobiusForConditionalGeneration", INTERN_S2 | {"model_type": "qwen3_5_moe"}),
    vllm(
        "JinaVLForRanking",
        small("qwen2_vl", **BASE, **GRIDS, rope_scaling=CHUNKED | {"mrope_section": [4, 6, 6]}),
    ),
    vllm(
        "OpenCUAForConditionalGeneration",
        nested(
            "opencua",
            QWEN2 | {"rope_scaling": CHUNKED | {"mrope_section": [4, 6, 6]}},
            media_placeholder_token_id=200,
            vision_config=SIGLIP | {"spatial_merge_size": 3},
        ),
        "sections",
    ),
    vllm(
        "IsaacForConditionalGeneration",
        flat(
            "isaac",
            QWEN3,
            rope_scaling=None,
            image_token_id=200,
            vision_config={"pixel_shuffle_scale_factor": 3},
        ),
    ),
    vllm(
        "IsaacForConditionalGeneration",
        flat(
            "isaac",
            QWEN3,
            rope_scaling={"rope_type": "default", "mrope_interleaved": True},
            vision_config={},
        ),
        "interleaved",
    ),
    vllm(
        "BailingMoeV3VLForConditionalGeneration",
        GRIDS
        | {"model_type": "bailing_moe_v3_vl", "mrope_section": [2, 3, 3], "text_config": LING_3},
    ),
    vllm("HYV4FlashVLForConditionalGeneration", FLASH_VL | {"text_config": FLAT_FLASH}),
    vllm(
        "ClefOmniForJointSchema",
        GRIDS
        | {
            "model_type": "qwen3_omni_moe_thinker",
            "joint_head_config": {},
            "text_config": small(
                "qwen3_omni_moe_text", **BASE, **EXPERTS, head_dim=64, rope_scaling=INTERLEAVED
            ),
        },
    ),
    sglang(
        "BailingMoeV3VLForConditionalGeneration",
        GRIDS
        | {"model_type": "bailing_moe_v3_vl", "mrope_section": [2, 3, 3], "text_config": LING_3},
        within="model",
    ),
    *(
        sglang(name, MING, within="model")
        for name in (
            "BailingMMNativeForConditionalGeneration",
            "BailingMM2NativeForConditionalGeneration",
        )
    ),
    sglang(
        "MossVLForConditionalGeneration",
        GRIDS
        | {
            "model_type": "moss_vl",
            "vision_config": SIGLIP | {"spatial_merge_size": 3, "out_hidden_size": 128},
            "text_config": small(
                "moss_vl_text",
                **BASE,
                head_dim=64,
                rope_scaling=INTERLEAVED,
                cross_attention_layers=[1],
                attention_bias=False,
            ),
        },
    ),
    sglang(
        "BailingMMNativeForConditionalGeneration",
        MING
        | {
            "llm_config": MING["llm_config"]
            | {"use_interleaved_frame_timestamp": False, "rope_scaling": {"type": "video_rope"}}
        },
        "whole videos",
        "model",
    ),
]
OTHERS = [
    vllm("OpenCUAForConditionalGeneration", nested("opencua", QWEN2)),
    vllm("Qwen3ASRForcedAlignerForTokenClassification", ASR),
    vllm("Qwen3ASRRealtimeGeneration", ASR),
    vllm("HYV4FlashForCausalLM", FLAT_FLASH, within=""),
    sglang("HYV4FlashForConditionalGeneration", FLASH_VL, within="model"),
]
PAGES = {
    "image_token_id": 200,
    "page_token_id": 201,
    "sparse_main_rope_mode": "page2d",
    "sparse_rope_mode": "page2d",
    "sparse_index_dim": 32,
    "sparse_rope_page_pairs": 3,
    "sparse_rope_page_mod": 3,
    "sparse_rope_tok_theta": 3000.0,
    "sparse_rope_page_theta": 90.0,
    "sparse_main_rope_tok_freq_mode": "truncate",
    "sparse_rope_tok_freq_mode": "resample",
}
UNLIMITED_OCR_2 = deepseek_vl("unlimited-ocr", NO_LATENT, sparse_attention_config=PAGES)
CASES = NESTED + FLAT + ON_GRIDS + OTHERS
