"""Small configs for the draft heads."""

from . import text_cases as text
from .case import SIZES, Case, small
from .text_cases import (
    BASE,
    EXPERTS,
    FULL,
    INDEXER,
    LATENT,
    SCALED,
    SCALED_LATENT,
    SLIDING,
    WIDE,
    YARN,
)

CHUNKED = {"rope_type": "default", "mrope_section": [8, 12, 12]}
INTERLEAVED = {"rope_type": "default", "mrope_section": [12, 10, 10], "mrope_interleaved": True}
ONE = {"num_hidden_layers": 1, "draft_vocab_size": 256}
NEXT = {"num_nextn_predict_layers": 1}
SPARSE = {"first_k_dense_replace": 0}
TARGET = small("llama", architectures=["LlamaForCausalLM"], num_hidden_layers=4)
DFLASH = WIDE | {
    "block_size": 2,
    "num_target_layers": 4,
    "layer_types": [FULL, FULL],
    "markov_rank": 8,
    "markov_head_type": "vanilla",
    "draft_vocab_size": 256,
    "target_hidden_size": 128,
    "mask_token_id": 3,
    "target_layer_ids": [0, 1],
    "dflash_config": {"mask_token_id": 3, "target_layer_ids": [0, 1], "block_size": 2},
}
DFLASH_2 = DFLASH | {
    "dflash_config": DFLASH["dflash_config"]
    | {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 8, "selector_top_k": 4}
}
LILICORR = {
    "candidate_topk": 4,
    "factor_dim": 8,
    "hidden_size": 32,
    "logit_scale": 1.0,
    "mlp_ratio": 1.0,
    "num_heads": 2,
    "num_layers": 1,
    "vector_eps": 1e-6,
}
QWEN3_NEXT = EXPERTS | text.DELTA_NET | BASE | NEXT | {"num_hidden_layers": 4}
QWEN3_5 = QWEN3_NEXT | {
    "mtp_num_hidden_layers": 1,
    "rope_theta": ...,
    "rope_parameters": INTERLEAVED | BASE,
}
DEEPSEEK_4 = (
    EXPERTS
    | INDEXER
    | BASE
    | NEXT
    | {
        "compress_ratios": [0, 128, 0],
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
        "num_hash_layers": 0,
    }
)
DSPARK = {
    "dspark_target_layer_ids": [0, 1],
    "dspark_block_size": 4,
    "dspark_markov_rank": 8,
    "dspark_noise_token_id": 3,
}
STEP3_5 = (
    EXPERTS
    | NEXT
    | {
        "head_dim": 64,
        "num_attention_groups": 4,
        "layer_types": [FULL, SLIDING, SLIDING],
        "rope_theta": [5e6, 7000.0, 7000.0],
        "partial_rotary_factors": [0.5, 1.0, 1.0],
        "sliding_window": 64,
        "moe_layers_enum": "9",
    }
)


def head(
    engine,
    method,
    architecture,
    model_type,
    keys,
    variant="",
    *,
    saved_as=None,
    target=TARGET,
    **options,
):
    """A head in a checkpoint of its own. The engine may rename the architecture that it holds."""
    config = small(model_type, **keys | {"architectures": [saved_as or architecture]})
    method = method if engine == "vllm" else method.upper()
    return Case(engine, architecture, config, variant, method, target, **options)


def heads(*arguments, **options):
    return [head(engine, *arguments, **options) for engine in ("vllm", "sglang")]


def mtp(target, model_type, keys, variant="", *, vllm=None, sglang=None, method=None, **options):
    """A head in its target's checkpoint, under each engine's name for it."""
    config = small(model_type, **NEXT | keys | {"architectures": [target]})
    names = {("vllm", method or "mtp"): vllm, ("sglang", (method or "eagle").upper()): sglang}
    return [
        Case(engine, name, config, variant, kind, **options)
        for (engine, kind), name in names.items()
        if name
    ]


def wrapping(model_type, keys):
    return {key: ... for key in (*small(""), *NEXT) if key != "model_type"} | {
        "text_config": small(model_type, **keys)
    }


def _dflash(**keys):
    return DFLASH | {"dflash_config": DFLASH["dflash_config"] | keys}


def _after_permuting(attention, positions, q):
    """vLLM reorders the weights' adjacent pairs into half pairs as it loads them."""
    halves = q.unflatten(-1, (-1, 2)).transpose(-1, -2).flatten(-2)
    out, _ = attention.rotary_emb.forward_native(positions, halves)
    return out.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2)


def _keys(config):
    return {key: value for key, value in config.items() if key != "model_type"}


EAGLE = [
    head("vllm", "eagle", "EagleLlamaForCausalLM", "llama", SCALED | ONE),
    head("sglang", "eagle", "LlamaForCausalLMEagle", "llama", SCALED | ONE),
    head(
        "sglang",
        "eagle",
        "LlamaForCausalLMEagle",
        "llama",
        WIDE | ONE | {"rope_is_neox_style": False, "partial_rotary_factor": 0.5},
        "adjacent",
    ),
    *heads("eagle3", "LlamaForCausalLMEagle3", "llama", SCALED | ONE),
    *heads(
        "eagle3",
        "LlamaForCausalLMEagle3",
        "llama",
        WIDE | ONE | {"rope_scaling": CHUNKED},
        "chunked",
    ),
    head("vllm", "eagle3", "Eagle3LlamaForCausalLM", "llama", SCALED | ONE),
    head(
        "vllm",
        "eagle3",
        "Eagle3MiniMaxM2ForCausalLM",
        "llama",
        WIDE | ONE | {"partial_rotary_factor": 0.5},
    ),
    head(
        "vllm",
        "eagle3",
        "Eagle3Qwen2_5vlForCausalLM",
        "llama",
        WIDE | ONE | {"rope_scaling": CHUNKED},
    ),
    head(
        "vllm",
        "eagle3",
        "Eagle3Qwen3vlForCausalLM",
        "llama",
        WIDE | ONE | {"rope_scaling": INTERLEAVED},
    ),
    head("vllm", "eagle3", "Eagle3Qwen3ForCausalLM", "qwen3", ONE),
    head("sglang", "eagle", "Qwen2ForCausalLMEagle", "qwen2", BASE | ONE),
    head("vllm", "eagle", "EagleMistralForCausalLM", "mistral", SCALED | ONE),
    head(
        "sglang",
        "eagle",
        "MistralForCausalLMEagle",
        "mistral",
        WIDE | ONE | {"rope_is_neox_style": False},
    ),
    head(
        "vllm",
        "eagle",
        "EagleMiniCPMForCausalLM",
        "minicpm",
        BASE
        | ONE
        | {
            "scale_emb": 12,
            "scale_depth": 1.4,
            "dim_model_base": 32,
            "mup_denominator": 2,
            "rope_scaling": text.LONGROPE,
        },
    ),
    head(
        "vllm",
        "eagle",
        "EagleCohereForCausalLM",
        "cohere2",
        BASE | {"layer_types": [SLIDING, FULL]},
        "sliding",
        target=small("cohere2", architectures=["Cohere2ForCausalLM"]),
        rotates=lambda attention: attention.sliding_window,
    ),
    head("vllm", "eagle", "EagleDeepSeekMTPModel", "deepseek_mtp", SCALED_LATENT | ONE | NEXT),
    *heads("eagle3", "Eagle3DeepseekV2ForCausalLM", "deepseek_v2", SCALED_LATENT | ONE),
    head("vllm", "eagle3", "Eagle3DeepseekV3ForCausalLM", "kimi_k2_draft", SCALED_LATENT | ONE),
    head(
        "vllm", "eagle", "EagleMistralLarge3ForCausalLM", "transformer", text.MISTRAL_LARGE_3 | ONE
    ),
    head("sglang", "eagle", "MistralLarge3ForCausalLMEagle", "deepseek_v3", LATENT | ONE),
]
EAGLE.append(
    head(
        "vllm",
        "eagle",
        "EagleLlama4ForCausalLM",
        "llama4_text",
        WIDE
        | {
            "no_rope_layers": [1, 0],
            "moe_layers": [],
            "intermediate_size_mlp": 128,
            "interleave_moe_layer_step": 0,
            "yoco_global_kv_layer": None,
            "yoco_local_kv_layer": None,
            "draft_vocab_size": 256,
        },
        rotate=_after_permuting,
    )
)
DFLASHES = [
    head(
        "sglang",
        "dflash",
        "DFlashDraftModel",
        "qwen3",
        SCALED_LATENT | _dflash(attention_mode="mla"),
        "latent",
    ),
    head(
        "vllm",
        "dflash",
        "DFlashQwen3XPressModel",
        "qwen3",
        DFLASH | {"xpress_rank": 8},
        "renamed",
        saved_as="Qwen3XPressModel",
    ),
    head(
        "vllm",
        "dspark",
        "K3DSparkModel",
        "k3_dspark",
        DFLASH | LATENT | {"rope_theta": ..., "num_target_layers": 2},
    ),
    *heads("dflash", "DFlashDraftModel", "qwen3", DFLASH | {"rope_scaling": YARN}),
    *heads(
        "dflash",
        "DFlashDraftModel",
        "qwen3",
        DFLASH | {"is_neox_style": False, "partial_rotary_factor": 0.5},
        "adjacent",
    ),
    *heads(
        "dflash", "DFlashDraftModel", "qwen3", DFLASH | {"rope_scaling": INTERLEAVED}, "interleaved"
    ),
    *heads(
        "dflash",
        "DFlashDraftModel",
        "qwen3",
        DFLASH | {"rope_scaling": {"rope_type": "default", "rope_dim": 16}},
        "rope_dim",
    ),
    *heads("dflash", "DFlash2DraftModel", "qwen3", DFLASH_2),
    *heads(
        "dflash",
        "DFlash2BeamDraftModel",
        "qwen3",
        DFLASH_2
        | {
            "layer_types": [SLIDING] * 2,
            "sliding_window": 64,
            "use_sliding_window": True,
            "is_causal": False,
            "dflash_config": DFLASH_2["dflash_config"]
            | {"final_logit_softcapping": 30.0, "output_multiplier": 1.0},
        },
    ),
    head("sglang", "dflash", "DFlash2DominoDraftModel", "qwen3", DFLASH_2),
    head("sglang", "dflash", "MiniMaxDFlash2DraftModel", "qwen3", DFLASH_2),
    head(
        "vllm",
        "dflash",
        "DFlash2RicursiveDraftModel",
        "qwen3",
        DFLASH_2 | {"no_rope_layers": [1]},
        saved_as="DFlash2DraftModel",
        rotates=lambda attention: hasattr(attention.rotary_emb, "base"),
    ),
    *heads(
        "dflash",
        "DFlashLagunaForCausalLM",
        "laguna",
        DFLASH
        | EXPERTS
        | {
            "rope_theta": ...,
            "mlp_layer_types": ["dense"] * 2,
            "rope_parameters": {"rope_type": "default", **BASE},
        },
    ),
    head(
        "vllm",
        "dflash",
        "DFlashMuseGlimmerAssistantModel",
        "muse_glimmer_assistant",
        DFLASH | {"rope_theta": ...},
    ),
    head("vllm", "dflash", "DFlashQwen3XPressModel", "qwen3", DFLASH | {"xpress_rank": 8}),
    head(
        "vllm",
        "dflash",
        "DSpineDraftModel",
        "qwen3",
        _dflash(transfer_dim=16, message_dim=16, transition_top_k=4),
    ),
    *heads(
        "dflash",
        "LiLiCorrDraftModel",
        "qwen3",
        _dflash(**{f"lilicorr_{key}": value for key, value in LILICORR.items()}),
    ),
    *heads("dspark", "Qwen3DSparkModel", "qwen3", DFLASH),
    head("vllm", "dspark", "Qwen3OmniDSparkModel", "qwen3", DFLASH),
    head("sglang", "dspark", "DSparkDraftModel", "qwen3", DFLASH),
    head("sglang", "dspark", "LingDSparkModel", "qwen3", DFLASH),
    head(
        "sglang", "dspark", "Lfm2DSparkDraftModel", "qwen3", DFLASH | {"rope_is_neox_style": False}
    ),
    head(
        "sglang",
        "dflash",
        "GigaChat4DFlash2DraftModel",
        "gigachat4",
        DFLASH_2 | text.GIGACHAT | {"num_hidden_layers": 2},
    ),
    head(
        "vllm",
        "dspark",
        "Gemma4DSparkModel",
        "gemma4_text",
        DFLASH | {"rope_theta": ..., "global_head_dim": 128},
    ),
    head(
        "vllm",
        "dspark",
        "MuseSparkDSparkModel",
        "muse_spark_dspark",
        DFLASH | {"moe": {"is_enabled": False}, "enable_confidence_head": False},
    ),
    *heads(
        "dspark",
        "DSparkMiniMaxDraftModel",
        "minimax_m3_vl_text",
        text.MINIMAX_M3
        | DSPARK
        | {
            "dspark_use_dense_ffn": True,
            "dspark_ffn_hidden_size": 128,
            "dflash_config": DFLASH["dflash_config"]
            | {"num_hidden_layers": 2, "num_target_layers": 4},
        },
    ),
]
MTP = [
    *mtp(
        "DeepseekV4ForCausalLM",
        "deepseek_v4",
        DEEPSEEK_4 | DSPARK,
        sglang="DeepseekV4ForCausalLMDSpark",
        method="dspark",
        sliced=True,
    ),
    *mtp(
        "Ernie5_5_MoeForCausalLM",
        "ernie5_5_moe",
        text.ERNIE_5_5 | DSPARK,
        sglang="Ernie5_5_MoeForCausalLMDSpark",
        method="dspark",
        sliced=True,
    ),
    Case(
        "sglang",
        "Inkling2ForConditionalGenerationMTP",
        small(
            "inkling2_mtp",
            **DFLASH
            | {
                "markov_head_type": "rnn_hidden",
                "q_bias": False,
                "o_bias": False,
                "padded_vocab_size": 256,
                "unpadded_vocab_size": 256,
                "final_logit_softcapping": None,
            },
        ),
        method="DSPARK",
    ),
    *mtp(
        "DeepseekV3ForCausalLM",
        "deepseek_v3",
        SCALED_LATENT,
        vllm="DeepSeekMTPModel",
        sglang="DeepseekV3ForCausalLMNextN",
    ),
    *mtp(
        "DeepseekV32ForCausalLM",
        "deepseek_v32",
        SCALED_LATENT | INDEXER,
        "v32",
        vllm="DeepseekV32MTPModel",
        sglang="DeepseekV3ForCausalLMNextN",
    ),
    *mtp(
        "GlmMoeDsaForCausalLM",
        "glm_moe_dsa",
        LATENT | INDEXER | {"indexer_rope_interleave": True},
        "glm",
        vllm="DeepseekV32MTPModel",
        sglang="GlmMoeDsaForCausalLMNextN",
    ),
    *mtp(
        "Xing4_0ForCausalLM", "xing4_0", SCALED_LATENT, "xing", sglang="DeepseekV3ForCausalLMNextN"
    ),
    *mtp(
        "DeepseekV4ForCausalLM",
        "deepseek_v4",
        DEEPSEEK_4,
        sglang="DeepseekV4ForCausalLMNextN",
        sliced=True,
    ),
    *mtp(
        "Glm4MoeForCausalLM",
        "glm4_moe",
        EXPERTS | WIDE | SPARSE,
        vllm="Glm4MoeMTPModel",
        sglang="Glm4MoeForCausalLMNextN",
    ),
    *mtp(
        "Glm4MoeLiteForCausalLM",
        "glm4_moe_lite",
        LATENT | SPARSE,
        vllm="Glm4MoeLiteMTPModel",
        sglang="Glm4MoeLiteForCausalLMNextN",
    ),
    *mtp(
        "GlmOcrForConditionalGeneration",
        "glm_ocr",
        wrapping(
            "glm_ocr_text",
            NEXT
            | {"head_dim": 64, "rope_parameters": CHUNKED | BASE | {"partial_rotary_factor": 1.0}},
        ),
        vllm="GlmOcrMTPModel",
        sglang="GlmOcrForConditionalGenerationNextN",
    ),
    *mtp(
        "BailingMoeV2ForCausalLM",
        "bailing_moe",
        text.BAILING | {"partial_rotary_factor": 0.5},
        sglang="BailingMoeForCausalLMNextN",
    ),
    *mtp(
        "BailingMoeV2_5ForCausalLM",
        "bailing_hybrid",
        _keys(text.LING_2_5),
        "2.5",
        vllm="BailingMoeV25MTPModel",
        sglang="BailingMoeForCausalLMNextN",
    ),
    *mtp(
        "BailingMoeV3ForCausalLM",
        "bailing_hybrid",
        _keys(text.LING_3) | {"rope_scaling": text.LATENT_YARN},
        "3",
        vllm="BailingMoeV3MTPModel",
        sglang="BailingMoeForCausalLMNextN",
    ),
    *mtp(
        "Ernie4_5_MoeForCausalLM",
        "ernie4_5_moe",
        text.ERNIE,
        vllm="ErnieMTPModel",
        sglang="Ernie4_5_MoeForCausalLMMTP",
    ),
    *mtp(
        "Ernie5_5_MoeForCausalLM",
        "ernie5_5_moe",
        text.ERNIE_5_5,
        sglang="Ernie5_5_MoeForCausalLMNextN",
    ),
    *mtp(
        "ExaoneMoeForCausalLM",
        "exaone_moe",
        text.EXAONE | {"mtp_layer_types": [FULL]},
        vllm="ExaoneMoeMTP",
        sglang="ExaoneMoEForCausalLMMTP",
        rotates=text.exaone_rotates,
    ),
    *mtp(
        "Exaone4_5_ForConditionalGeneration",
        "exaone4_5",
        wrapping("exaone4", text.EXAONE | NEXT) | SIZES | NEXT,
        vllm="Exaone4_5_MTP",
        rotates=text.exaone_rotates,
    ),
    *mtp(
        "GigaChat35ForCausalLM", "gigachat3_5", text.GIGACHAT, sglang="GigaChat35ForCausalLMNextN"
    ),
    *mtp(
        "GigaChat4ForCausalLM",
        "gigachat4",
        text.GIGACHAT | INDEXER,
        sglang="GigaChat4ForCausalLMNextN",
    ),
    *mtp(
        "HYV3ForCausalLM",
        "hy_v3",
        EXPERTS | WIDE,
        vllm="HYV3MTPModel",
        sglang="HYV3ForCausalLMNextN",
    ),
    *mtp(
        "HYV4ForCausalLM",
        "hy_v4",
        LATENT | INDEXER | {"rope_theta": ..., "rope_parameters": {"rope_type": "default", **BASE}},
        sglang="HYV4ForCausalLMNextN",
    ),
    *mtp(
        "LongcatFlashForCausalLM",
        "longcat_flash",
        text.LONGCAT,
        vllm="LongCatFlashMTPModel",
        sglang="LongcatFlashForCausalLMNextN",
    ),
    *mtp("MiMoForCausalLM", "mimo", SCALED, vllm="MiMoMTPModel", sglang="MiMoMTP"),
    *mtp("MiMoV2ForCausalLM", "mimo_v2", text.MIMO_V2, vllm="MiMoV2MTPModel", sglang="MiMoV2MTP"),
    *mtp("MiMoV2OmniForCausalLM", "mimo_v2", text.MIMO_V2, vllm="MiMoV2OmniMTPModel"),
    *mtp("PanguUltraMoEForCausalLM", "pangu_ultra_moe", text.PANGU_ULTRA, vllm="OpenPanguMTPModel"),
    *mtp("Qwen3MoeForCausalLM", "qwen3_moe", EXPERTS | SCALED, sglang="Qwen3MoeForCausalLMMTP"),
    *mtp(
        "Qwen3NextForCausalLM",
        "qwen3_next",
        QWEN3_NEXT,
        vllm="Qwen3NextMTP",
        sglang="Qwen3NextForCausalLMMTP",
    ),
    *mtp(
        "Qwen3_5ForConditionalGeneration",
        "qwen3_5",
        wrapping("qwen3_5_text", QWEN3_5),
        vllm="Qwen3_5MTP",
        sglang="Qwen3_5ForCausalLMMTP",
    ),
    *mtp(
        "Qwen3_5MoeForConditionalGeneration",
        "qwen3_5_moe",
        wrapping("qwen3_5_moe_text", QWEN3_5),
        vllm="Qwen3_5MoeMTP",
    ),
    *mtp(
        "InternS2MobiusForConditionalGeneration",
        "interns2_mobius",
        wrapping(
            "interns2_mobius_text",
            QWEN3_5
            | {
                "head_dim": 256,
                "partial_rotary_factor": 0.25,
                "mtp_num_experts": 4,
                "mtp_num_experts_per_tok": 2,
            },
        ),
        vllm="InternS2MobiusMTP",
    ),
    *mtp(
        "Qwen4ExpForConditionalGeneration",
        "qwen4_exp",
        wrapping("qwen4_exp_text", QWEN3_5 | {"partial_rotary_factor": 0.25}),
        vllm="Qwen4ExpMTP",
        sglang="Qwen4ExpForCausalLMMTP",
    ),
    *mtp("Step3p5ForCausalLM", "step3p5", STEP3_5, vllm="Step3p5MTP"),
    *mtp("Step5ForCausalLM", "step5", text.STEP5, vllm="Step5MTP"),
    head(
        "sglang",
        "eagle",
        "IQuestQ1MTP",
        "iquest_q1_mtp",
        EXPERTS | ONE | {"swa_rope_theta": 7000.0},
    ),
    head(
        "vllm",
        "mtp",
        "Gemma4MTPModel",
        "gemma4_assistant",
        wrapping(
            "gemma4_text",
            {
                "head_dim": 64,
                "global_head_dim": 128,
                "layer_types": [SLIDING, FULL],
                "hidden_size_per_layer_input": 0,
                "vocab_size_per_layer_input": 0,
            },
        )
        | {"backbone_hidden_size": 128},
        saved_as="Gemma4AssistantForCausalLM",
    ),
]
CASES = EAGLE + DFLASHES + MTP
