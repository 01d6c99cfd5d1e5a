"""Small configs for the text models that only the engines serve."""

from . import query_scales
from .case import Case, both, small

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
LATENT_YARN = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "beta_fast": 32, "beta_slow": 1}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {
    "rope_type": "longrope",
    "original_max_position_embeddings": 2048,
    "short_factor": [1 + i / 4 for i in range(16)],
    "long_factor": [1 + i / 4 for i in range(16)],
}
BASE = {"rope_theta": 50_000.0}
WIDE = BASE | {"head_dim": 64}
SCALED = WIDE | {"rope_scaling": YARN}
EXPERTS = {
    "num_experts": 4,
    "n_routed_experts": 4,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
    "n_shared_experts": 1,
    "num_shared_experts": 1,
    "first_k_dense_replace": 99,
    "moe_layer_freq": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.0,
    "moe_shared_expert_intermediate_size": 32,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "route_norm": True,
    "n_group": 1,
    "topk_group": 1,
}
LATENT = EXPERTS | {
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "kv_lora_rank": 32,
    "q_lora_rank": 32,
    **BASE,
}
SCALED_LATENT = LATENT | {"rope_scaling": LATENT_YARN}
INDEXER = {"index_topk": 64, "index_n_heads": 4, "index_head_dim": 128}
DELTA_NET = {
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 4,
}
BAILING = (
    EXPERTS
    | WIDE
    | {"embedding_dropout": 0.0, "use_bias": False, "use_qkv_bias": False}
    | {"use_qk_norm": True, "use_rmsnorm": True}
)
LING = BAILING | LATENT | {"num_hidden_layers": 4, "layer_group_size": 2, "group_norm_size": 2}
LING_2_5 = small("bailing_hybrid", **LING, partial_rotary_factor=0.5, rotary_dim=32)
LING_3 = small(
    "bailing_hybrid",
    **LING,
    short_conv_kernel_size=4,
    kda_safe_gate=True,
    kda_lower_bound=-5.0,
    no_kda_lora=True,
)
GIGACHAT = SCALED_LATENT | DELTA_NET | {"num_hidden_layers": 3, "full_attention_layers": [1]}
MIMO_V2 = (
    EXPERTS
    | BASE
    | {
        "moe_layer_freq": [0, 0],
        "layernorm_epsilon": 1e-6,
        "hybrid_layer_pattern": [0, 1],
        "partial_rotary_factor": 0.334,
        "head_dim": 96,
        "v_head_dim": 64,
        "swa_head_dim": 96,
        "swa_v_head_dim": 64,
        "swa_num_attention_heads": 4,
        "swa_num_key_value_heads": 4,
        "swa_rope_theta": 7000.0,
        "sliding_window_size": 64,
        "attention_bias": False,
    }
)
MINIMAX_M3 = (
    EXPERTS
    | BASE
    | {
        "head_dim": 128,
        "rotary_dim": 64,
        "partial_rotary_factor": 0.5,
        "moe_layer_freq": [0, 0],
        "dense_intermediate_size": 128,
        "hidden_act": "swigluoai",
        "swiglu_alpha": 1.702,
        "swiglu_limit": 7.0,
        "use_qk_norm": True,
        "use_gemma_norm": True,
        "qk_norm_type": "per_head",
    }
)
MINIMAX_SPARSE = {
    "use_sparse_attention": True,
    "sparse_attention_freq": [0, 1],
    "sparse_disable_index_value": [0, 1],
    "sparse_index_dim": 256,
    "sparse_num_index_heads": 4,
    "sparse_block_size": 128,
    "sparse_topk_blocks": 16,
}
EXAONE = (
    EXPERTS
    | WIDE
    | {
        "rope_theta": 1e6,  # SGLang uses this base, whatever the config says.
        "layer_types": [SLIDING, FULL],
        "sliding_window": 64,
        "is_moe_layer": [False, False],
        "mlp_layer_types": ["dense"] * 2,
    }
)
GEMMA_4 = {
    "head_dim": 64,
    "global_head_dim": 128,
    "layer_types": [SLIDING, FULL],
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 0,
}
RNJ = {"head_dim": 64, "sliding_window": 64, "query_pre_attn_scalar": 48}
ERNIE = WIDE | {"use_bias": False}
MISTRAL_3 = {
    "head_dim": 64,
    "rope_parameters": LATENT_YARN | BASE | {"llama_4_scaling_beta": 0.1},
}
MISTRAL_LARGE_3 = LATENT | {
    "rope_parameters": YARN | BASE | {"mscale_all_dim": 1, "attention_factor": 1.0},
    "llama_4_scaling": {"original_max_position_embeddings": 512, "beta": 0.1},
}
LFM2 = BASE | {
    "layer_types": ["conv", FULL],
    "block_ff_dim": 128,
    "conv_dim": 128,
    "block_dim": 128,
}
STEP5 = {
    "num_hidden_layers": 2,
    "num_attention_heads": 16,
    "num_attention_groups": 4,
    "head_dim": 192,
    "layer_types": [SLIDING, FULL, SLIDING],
    "rope_theta": [10_000.0, 5e6, 10_000.0],
    "partial_rotary_factors": [1.0, 0.5, 1.0],
    "yarn_only_types": [FULL],
    "rope_scaling": LLAMA3,
    "sliding_window": 512,
    "num_nextn_predict_layers": 1,
    "moe_layers_enum": "0",
    "moe_num_experts": 4,
    "moe_top_k": 2,
    "use_moe_router_bias": True,
    "need_fp32_gate": True,
    "use_head_wise_attn_gate": True,
    "moe_intermediate_size": 32,
    "sparse_config": {
        "enabled": True,
        "proxy_dim": 256,
        "sparse_indexer_rope_dim": 32,
        "sparse_indexer_num_k_heads": 1,
        "sparse_indexer_num_heads": 16,
        "num_provider_groups": 4,
        "topk": 512,
        "region_block_size": 8,
    },
}
ERNIE_5_5 = (
    EXPERTS
    | INDEXER
    | BASE
    | {
        "compress_ratios": [128, -2, -2],
        "compress_rope_theta": 160_000.0,
        "rope_scaling": YARN,
        "head_dim": 512,
        "qk_rope_head_dim": 64,
        "q_lora_rank": 128,
        "o_lora_rank": 128,
        "o_groups": 1,
        "num_key_value_heads": 1,
        "hybrid_mla_kv_lora_rank": 512,
        "hybrid_mla_num_attention_heads": 4,
        "hybrid_mla_q_lora_rank": 128,
        "hybrid_mla_qk_nope_head_dim": 32,
        "hybrid_mla_qk_rope_head_dim": 32,
        "hybrid_mla_v_head_dim": 32,
        "hidden_act": "situ",
        "activation_situ_beta": 4.0,
        "activation_situ_linear_beta": 25.0,
        "hc_eps": 1e-6,
        "hc_mult": 4,
        "hc_sinkhorn_iters": 2,
        "latent_moe_use_norm": True,
        "moe_latent_size": 32,
        "moe_split_feature_routing": True,
        "multimax": "lm_head",
        "routed_scaling_factor_learnable": True,
    }
)
K2 = (
    EXPERTS
    | WIDE
    | {
        "rope_head_dim": 32,
        "num_experts": 0,
        "mova_num_experts": 0,
        "mlp_only_layers": [0, 1],
        "decoder_sparse_step": 1,
        "layernorm_num_groups": 1,
        "attention_bias": False,
        "query_key_norm": False,
        "attention_gate_func": None,
    }
)
GROK = EXPERTS | WIDE | {"embedding_multiplier_scale": 1.0, "output_multiplier_scale": 1.0}
GROK_SCALING = {
    "original_max_position_embeddings": 512,
    "scaling_factor": 4.0,
    "beta_fast": 8,
    "extrapolation_factor": 0.5,
}
GTE = {
    "hidden_act": "gelu",
    "type_vocab_size": 1,
    "layer_norm_eps": 1e-12,
    "position_embedding_type": "rope",
    **BASE,
}
LONGCAT = SCALED_LATENT | {
    "num_hidden_layers": ...,
    "num_layers": 1,
    "ffn_hidden_size": 128,
    "expert_ffn_hidden_size": 32,
    "moe_topk": 2,
    "zero_expert_num": 2,
    "zero_expert_type": "identity",
    "mla_scale_q_lora": True,
    "mla_scale_kv_lora": True,
}


def vllm(architecture, model_type, keys, *more, **options):
    return Case("vllm", architecture, small(model_type, **keys), *more, **options)


def sglang(architecture, model_type, keys, *more, **options):
    return Case("sglang", architecture, small(model_type, **keys), *more, **options)


def each(*arguments, **options):
    return [vllm(*arguments, **options), sglang(*arguments, **options)]


def exaone_rotates(attention):
    if hasattr(attention, "use_rope"):
        return attention.use_rope
    return attention.sliding_window or attention.apply_rope_all_layers


def _ling_rotates(attention):
    return getattr(attention, "linear_rope", True)


def _decilm(*attends):
    ffn = {"no_op": False, "ffn_mult": 1.0}
    blocks = [
        {"attention": {"no_op": not yes, "n_heads_in_group": 1}, "ffn": ffn} for yes in attends
    ]
    return BASE | {
        "block_configs": blocks,
        "num_hidden_layers": len(blocks),
        "rope_scaling": LLAMA3,
    }


def _k2_partial(attention, positions, q):
    q = q.repeat(1, attention.num_heads)
    return attention._apply_partial_rope(positions, q, q.clone())[0][:, : attention.head_dim]


LLAMA = WIDE | {"rope_scaling": LLAMA3, "pooling": "avg"}
PANGU_SINK = EXPERTS | {
    "qk_nope_dim": 32,
    "qk_rope_dim": 16,
    "v_channels": 32,
    "first_k_dense_replace": 0,
    "param_sink_number": 4,
    "param_sink_with_value": True,
    "rope_theta": 10_000.0,
}
PANGU_ULTRA = LATENT | {"first_k_dense_replace": 0, "num_nextn_predict_layers": 1}
DECISION = {
    "decision_template.jinja": "",
    "decision.json": {
        "max_questions": 1,
        "max_input_tokens": 64,
        "max_candidates_per_read": 2,
        "labels": {kind: ["a", "b"] for kind in ("choice", "score", "noul")},
    },
}
JET = BASE | {
    "layer_types": ["jet", "attn", "swa"],
    "num_hidden_layers": 3,
    "efficient_attention_config": {
        "swa": {"window_size": 64},
        "jet": {
            "mode": "chunk",
            "expand_v": 2,
            "num_heads": 4,
            "head_dim": 32,
            "norm_eps": 1e-5,
            "conv_size": 4,
            "dconv_generator_reduction": 8,
            "dconv_implementation": "triton",
        },
    },
}
IQUEST_Q1 = EXPERTS | {
    "rope_scaling": {"rope_type": "linear", "factor": 2.0},
    "num_hidden_layers": 8,
    "num_hybrid_layers_block": 1,
    "no_rope_layers": [5],
    "mlp_only_layers": list(range(8)),
}

CASES = [
    vllm(
        "AliceAIForCausalLM",
        "alice_ai",
        EXPERTS
        | DELTA_NET
        | WIDE
        | {
            "layer_types": [LINEAR, FULL],
            "partial_rotary_factor": 0.25,
            "block_attn_res_block_size": 2,
            "router_score_function": "sigmoid",
            "router_bias_correction": True,
            "kda_allow_negative_eigenvalues": False,
        },
    ),
    sglang("BaichuanForCausalLM", "baichuan", {"hidden_size": 4096, "num_attention_heads": 32}),
    sglang("BailingMoEForCausalLM", "bailing_moe", BAILING),
    *each("BailingMoeForCausalLM", "bailing_moe", BAILING | {"rope_scaling": YARN}),
    *each("BailingMoeV2ForCausalLM", "bailing_moe", BAILING | {"rotary_dim": 32}),
    *each(
        "BailingMoeV2ForCausalLM",
        "bailing_moe",
        BAILING | {"partial_rotary_factor": 0.5},
        "fraction",
    ),
    *both(
        "BailingMoeV2_5ForCausalLM",
        LING_2_5,
        rotates=_ling_rotates,
    ),
    *both("BailingMoeV3ForCausalLM", LING_3),
    *both("BailingMoeV3ForCausalLM", LING_3 | {"rope_scaling": LATENT_YARN}, "yarn"),
    Case(
        "sglang",
        "BailingMoeV2_5ForCausalLM",
        small("bailing_hybrid", **LING, rotary_dim=16),
        "width",
    ),
    Case(
        "sglang",
        "BailingMoeV2_5ForCausalLM",
        LING_2_5 | {"full_attention_type": "gqa"},
        "ordinary",
        rotates=_ling_rotates,
    ),
    *(
        Case(
            "sglang",
            "BailingMoeV3ForCausalLM",
            LING_3 | {"full_attention_type": "gqa", key: value},
            key,
        )
        for key, value in (("rotary_dim", 16), ("partial_rotary_factor", 0.5))
    ),
    Case("sglang", "BailingMoeV3ForCausalLM", LING_3 | {"use_mla_nope": True}, "nope"),
    sglang("Xing4_0ForCausalLM", "xing4_0", SCALED_LATENT | INDEXER, "indexed"),
    vllm(
        "PanguEmbeddedForCausalLM",
        "PanguEmbedded",
        WIDE | {"partial_rotary_factor": 0.5},
        "fraction",
    ),
    vllm(
        "MuseGlimmerForCausalLM",
        "muse_glimmer_text",
        WIDE | {"layer_rope_theta": [0, 50_000.0]},
        "listed",
    ),
    sglang(
        "MiniMaxM3SparseForCausalLM",
        "minimax_m3",
        MINIMAX_M3
        | {
            "sparse_attention_config": MINIMAX_SPARSE,
            "max_position_embeddings": 4096,
            "head_dim": 256,
            "partial_rotary_factor": 0.25,
        },
        "indexed",
    ),
    vllm(
        "ColBERTJinaRobertaModel",
        "XLMRobertaFlash",
        GTE
        | {
            "position_embedding_type": "rotary",
            "rope_theta": ...,
            "rotary_emb_base": 20_000.0,
            "dim": 32,
        },
    ),
    vllm("ColBERTLfm2Model", "lfm2", LFM2 | {"colbert_dim": 32}),
    vllm(
        "ColBERTModernBertModel",
        "modernbert",
        {"global_rope_theta": 80_000.0, "local_rope_theta": 7000.0, "colbert_dim": 32},
    ),
    *each("DeciLMForCausalLM", "nemotron-nas", _decilm(True, False, True)),
    vllm(
        "DeciLMForCausalLM",
        "nemotron-nas",
        _decilm(True) | {"position_embedding_type": "rope_llama4"},
        "adjacent",
    ),
    *each("DeepseekForCausalLM", "deepseek", EXPERTS | BASE),
    vllm("DeepseekV3BidirectionalModel", "deepseek_v3", SCALED_LATENT | {"is_causal": False}),
    vllm(
        "DomynEdgeForCausalLM",
        "domynedge",
        WIDE
        | {
            "position_layers": ["rope", "nope"],
            "window_sizes": [[64, 0], [-1, 0]],
            "layer_types": [SLIDING, FULL],
            "sliding_window": 64,
        },
    ),
    sglang(
        "EmbeddingGemmaModel",
        "gemma3_text",
        WIDE
        | {
            "layer_types": [SLIDING, FULL],
            "rope_local_base_freq": 7000.0,
            "use_bidirectional_attention": True,
        },
    ),
    sglang("EmbeddingNemotron3Model", "ministral3", MISTRAL_3),
    sglang("Ernie4_5_ForCausalLM", "ernie4_5", ERNIE),
    sglang("Ernie5_5_MoeForCausalLM", "ernie5_5_moe", ERNIE_5_5, sliced=True),
    *each("ExaoneMoEForCausalLM", "exaone_moe", EXAONE, rotates=exaone_rotates),
    sglang("GigaChat35ForCausalLM", "gigachat3_5", GIGACHAT),
    sglang(
        "GigaChat35ForCausalLM",
        "gigachat3_5",
        GIGACHAT | {"rope_interleave": False, "rope_theta": ...},
        "half",
    ),
    sglang("GigaChat4ForCausalLM", "gigachat4", GIGACHAT | INDEXER),
    sglang("Grok1ForCausalLM", "grok-1", GROK | {"rope_rotate_half_dims": True}),
    sglang("Grok1ModelForCausalLM", "grok-1", GROK | {"head_dim": ...}),
    *(
        sglang("Grok1ForCausalLM", "grok-1", GROK | GROK_SCALING | {"rope_type": name}, name)
        for name in ("original", "yarn", "yarn_log", "theta_scale")
    ),
    vllm("GteNewModel", "New", GTE),
    vllm("GteNewForSequenceClassification", "New", GTE),
    *each(
        "IQuestLoopCoderForCausalLM",
        "iquestloopcoder",
        BASE | {"loop_num": 2, "loop_window_size": 64},
    ),
    sglang("IQuestQ1ForCausalLM", "iquest_q1", IQUEST_Q1),
    sglang("JetNemotronForCausalLM", "jet_nemotron", JET),
    vllm("JinaForRanking", "qwen3", SCALED),
    vllm("K2HorizonForCausalLM", "k2_horizon", K2 | {"rope_head_dim": 64, "rope_scaling": YARN}),
    sglang("XllmForCausalLM", "xllm", K2, rotate=_k2_partial),
    sglang(
        "LLaDA2MoeModelLM", "llada2_moe", BAILING | {"partial_rotary_factor": 0.5, "rotary_dim": 32}
    ),
    *each("Lfm2BidirectionalModel", "lfm2", LFM2),
    vllm("LlamaBidirectionalForSequenceClassification", "llama_bidirec", LLAMA),
    vllm("LlamaBidirectionalModel", "llama_bidirec", LLAMA),
    sglang("LlamaEmbeddingModel", "llama", LLAMA),
    sglang("LlamaForClassification", "llama", LLAMA | {"classification_out_size": 2}),
    sglang("LlamaForSequenceClassificationWithNormal_Weights", "llama", LLAMA),
    vllm(
        "LongcatFlashNgramForCausalLM",
        "longcat_flash",
        LONGCAT | {"ngram_vocab_size_ratio": 2, "emb_neighbor_num": 3, "emb_split_num": 2},
    ),
    *each("MiMoForCausalLM", "mimo", SCALED | {"use_mrope": False}),
    *each("MiMoV2ForCausalLM", "mimo_v2", MIMO_V2),
    sglang("MiniCPM5ForCausalLM", "minicpm5_moe", EXPERTS),
    vllm("MiniCPM5MoEForCausalLM", "minicpm5_moe", EXPERTS),
    *each(
        "MiniCPMForCausalLM",
        "minicpm",
        BASE
        | {"rope_scaling": LONGROPE, "scale_emb": 12, "scale_depth": 1.4, "dim_model_base": 32},
    ),
    sglang(
        "MiniCPMSALAForCausalLM",
        "minicpm_sala",
        WIDE
        | {
            "mixer_types": ["minicpm4", "lightning-attn"],
            "attn_use_rope": False,
            "lightning_head_dim": 32,
        },
    ),
    sglang(
        "MiniCPMSALAForCausalLM",
        "minicpm_sala",
        WIDE | {"mixer_types": ["attn", "lightning"], "num_hidden_layers": 3},
        "repeated",
    ),
    sglang("MiniMaxM3SparseForCausalLM", "minimax_m3", MINIMAX_M3),
    vllm(
        "MistralLarge3ForCausalLM", "deepseek_v3", MISTRAL_LARGE_3, query_scale=query_scales.stated
    ),
    sglang(
        "MistralLarge3ForCausalLM",
        "deepseek_v3",
        MISTRAL_LARGE_3
        | {
            "rope_parameters": YARN
            | BASE
            | {"rope_type": "deepseek_yarn", "mscale_all_dim": 1, "apply_yarn_scaling": False}
        },
    ),
    vllm("MuseGlimmerForCausalLM", "muse_glimmer_text", WIDE | {"num_hidden_layers": 4}),
    sglang(
        "MuseGlimmerForCausalLM",
        "muse_glimmer",
        WIDE | {"no_rope_layers": [1, 0], "layer_types": [SLIDING, FULL]},
    ),
    sglang("NanbeigeForCausalLM", "nanbeige", {"head_dim": 64}),
    sglang("NanbeigeForSequenceClassification", "nanbeige", BASE),
    sglang("NemotronForDecision", "ministral3", MISTRAL_3 | {"is_causal": False}, files=DECISION),
    vllm(
        "NemotronLabsDiffusionForCausalLM",
        "nemotron_labs_diffusion",
        MISTRAL_3,
        query_scale=query_scales.in_forward,
    ),
    *each("NemotronLabsDiffusionModel", "nemotron_labs_diffusion", MISTRAL_3),
    *each("NemotronLabsDiffusionModel", "nemotron_labs_diffusion", {}, "defaults"),
    *each("OrionForCausalLM", "orion", BASE),
    vllm("PanguEmbeddedForCausalLM", "PanguEmbedded", SCALED),
    vllm("PanguProMoEV2ForCausalLM", "PanguProMoE", PANGU_SINK),
    vllm("PanguUltraMoEForCausalLM", "pangu_ultra_moe", PANGU_ULTRA),
    vllm(
        "Plamo3ForCausalLM",
        "plamo3",
        WIDE
        | {
            "rope_local_theta": 7000.0,
            "layer_types": [SLIDING, FULL],
            "interleaved_sliding_window": [64, None],
        },
    ),
    sglang("QuantMixtralForCausalLM", "mixtral", EXPERTS | BASE),
    sglang("Qwen3ForRewardModel", "qwen3", SCALED),
    vllm("RicursiveForCausalLM", "ricursive", {"num_hidden_layers": 6}),
    vllm("Rnj1ForCausalLM", "gemma3_text", RNJ | SCALED | {"layer_types": [SLIDING, FULL]}),
    vllm(
        "Rnj1ForCausalLM",
        "gemma3_text",
        RNJ
        | {
            "layer_types": ["chunked_attention", FULL],
            "rope_parameters": {"chunked_attention": YARN | BASE, FULL: YARN | {"rope_theta": 7e3}},
        },
        "chunked",
    ),
    sglang("SDARForCausalLM", "sdar", SCALED),
    sglang("SDARMoeForCausalLM", "sdar_moe", EXPERTS | WIDE),
    *each(
        "SolarForCausalLM",
        "solar",
        WIDE | {f"bskcn_{i}": [] for i in range(1, 5)} | {"bskcn_tv": [0.9, 0.8]},
    ),
    sglang("Spark2_5ForCausalLM", "spark2_5", {"num_hidden_layers": 4}),
    vllm(
        "Step3TextForCausalLM",
        "step3_text",
        {
            "moe_layers_enum": "9",
            "share_q_dim": 512,
            "max_position_embeddings": ...,
            "max_position_embedding": 2048,
        },
    ),
    vllm("Step5ForCausalLM", "step5", STEP5, options={"dtype": "bfloat16"}),
    sglang("TeleFLMForCausalLM", "TeleFLM", BASE | {"use_mup": False}),
    sglang("TorchNativeLlamaForCausalLM", "llama", LLAMA),
    sglang(
        "TorchNativePhi3ForCausalLM",
        "phi3",
        BASE | {"rope_scaling": LONGROPE, "original_max_position_embeddings": 2048},
    ),
    vllm("VoyageQwen3BidirectionalEmbedModel", "qwen3", SCALED),
    sglang("Xing4_0ForCausalLM", "xing4_0", SCALED_LATENT),
    sglang("XverseForCausalLM", "xverse", BASE),
    sglang("XverseMoeForCausalLM", "xverse", EXPERTS | BASE | {"moe_top_k": 2}),
]
