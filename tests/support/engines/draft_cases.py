"""The draft heads that have a checkpoint of their own. `CASES` also holds the others."""

from . import mtp_cases, query_scales
from . import text_cases as text
from .case import small
from .draft_configs import (
    CHUNKED,
    DFLASH,
    DFLASH_2,
    DSPARK,
    INTERLEAVED,
    LILICORR,
    MUSE_TUNING,
    NEXT,
    ONE,
    after_permuting,
    dflash_with,
    head,
    heads,
)
from .text_cases import (
    BASE,
    EXPERTS,
    FULL,
    LATENT,
    SCALED,
    SCALED_LATENT,
    SLIDING,
    WIDE,
    YARN,
)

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
        "vllm",
        "eagle",
        "EagleMistralLarge3ForCausalLM",
        "transformer",
        text.MISTRAL_LARGE_3 | ONE,
        query_scale=query_scales.stated,
    ),
    head("sglang", "eagle", "MistralLarge3ForCausalLMEagle", "deepseek_v3", LATENT | ONE),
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
        rotate=after_permuting,
        permutes=True,
        query_scale=query_scales.in_forward,
    ),
]
DFLASHES = [
    head(
        "sglang",
        "dflash",
        "DFlashDraftModel",
        "qwen3",
        SCALED_LATENT | dflash_with(attention_mode="mla"),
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
    head(
        "sglang", "dflash", "DFlashDraftModel", "qwen3", DFLASH | {"use_gemma_norm": True}, "offset"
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
        dflash_with(transfer_dim=16, message_dim=16, transition_top_k=4),
    ),
    *heads(
        "dflash",
        "LiLiCorrDraftModel",
        "qwen3",
        dflash_with(**{f"lilicorr_{key}": value for key, value in LILICORR.items()}),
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
        DFLASH | {"moe": {"is_enabled": False}, "enable_confidence_head": False} | MUSE_TUNING,
        query_scale=query_scales.muse_spark,
    ),
    head(
        "vllm",
        "dspark",
        "CohereDSparkModel",
        "cohere_dspark",
        DFLASH
        | {
            "layer_types": [SLIDING] * 2,
            "sliding_window": 64,
            "draft_vocab_size": 128,
            "markov_head_type": "rnn",
            "rope_style": "interleave",
        },
        target=small("cohere2_moe", architectures=["Cohere2MoeForCausalLM"], num_hidden_layers=4),
    ),
    head(  # vLLM's imports a compiler for GPUs.
        "sglang",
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
CASES = EAGLE + DFLASHES + mtp_cases.CASES
