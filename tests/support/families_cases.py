"""The configs on which the families with rules of their own are compared with transformers."""

SLIDING, FULL = "sliding_attention", "full_attention"
S, F = [SLIDING], [FULL]

FLAT = """
    afmoe cohere2 cohere2_moe exaone4 exaone_moe flint granite_swa granitemoe_swa hunyuan_v1_dense
    hunyuan_v1_moe kolibri1 kolibri1_1 lara_mini llama4_text molmo2_text muse_glimmer_text
    muse_spark_text nanochat smollm3 ergo gemma3_text gemma3n_text t5gemma2_decoder t5gemma2_text
    modernbert modernbert-decoder olmo3 step3p5 deepseek_v4
""".split()  # noqa: SIM905
LATENT = """
    axk1 axk2 bailing_hybrid deepseek_v2 deepseek_v3 deepseek_v32 dots3_note_text glm4_moe_lite
    glm_moe_dsa hy_v4 longcat_flash minicpm3 mistral4 sarvam_mla youtu
""".split()  # noqa: SIM905
KEYED = """
    beam diffusion_gemma_text dory embedding_gemma2_text gemma4_text gemma4_unified_text laguna lfm3
    mellum mimo_v2_flash ultrabert zaya
""".split()  # noqa: SIM905
LONGROPE_ONLY = ["phi3", "phi4_multimodal", "phimoe"]
MODEL_TYPES = sorted([*FLAT, *LATENT, *KEYED, *LONGROPE_ONLY, "roformer"])

COMPOSITES = {
    "diffusion_gemma": "diffusion_gemma_text",
    "dots3_note": "dots3_note_text",
    "embedding_gemma2": "embedding_gemma2_text",
    "gemma3": "gemma3_text",
    "gemma3n": "gemma3n_text",
    "gemma4": "gemma4_text",
    "gemma4_unified": "gemma4_unified_text",
    "llama4": "llama4_text",
    "molmo2": "molmo2_text",
    "muse_glimmer": "muse_glimmer_text",
    "muse_spark": "muse_spark_text",
    "step3p7": "step3p5",
    "t5gemma2_encoder": "t5gemma2_text",
}

# What transformers cannot run these without.
NEEDED = {
    "deepseek_v2": {"num_experts_per_tok": 1},
    "diffusion_gemma_text": {"num_experts": 2, "top_k_experts": 1, "moe_intermediate_size": 8},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "step3p5": {"sliding_window": 8},
    "t5gemma2_decoder": {"dropout_rate": 0.0},
    "t5gemma2_text": {"dropout_rate": 0.0},
}

LINEAR = {"rope_type": "linear", "factor": 3.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LATENT_YARN = YARN | {"mscale": 0.9, "mscale_all_dim": 0.6}
LONGROPE = {
    "rope_type": "longrope",
    "original_max_position_embeddings": 64,
    "short_factor": [1 + i / 10 for i in range(8)],
    "long_factor": [2.0 + i for i in range(8)],
}
MSCALES = {"short_mscale": 1.1, "long_mscale": 1.3}


def bare(model_type):
    return {"model_type": model_type, **NEEDED.get(model_type, {})}


def small(model_type, **keys):
    """Eight layers with heads of 16 channels, and the family's own rope keys."""
    config = bare(model_type) | {"num_hidden_layers": 8, "max_position_embeddings": 256}
    if model_type in LATENT:
        config |= {"qk_rope_head_dim": 16}
    else:
        config |= {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 4}
        config |= {"head_dim": 16}
    return config | SMALL.get(model_type, {}) | keys


SMALL = {
    "axk2": {"index_head_dim": 24},
    "deepseek_v32": {"index_head_dim": 24},
    "deepseek_v4": {"qk_rope_head_dim": 8, "index_head_dim": 12, "o_groups": 1},
    "diffusion_gemma_text": {"global_head_dim": 32},
    "dory": {"n_input_layers": 1, "n_output_layers": 1},
    "dots3_note_text": {"index_head_dim": 24, "swa_head_dim": 24, "swa_qk_nope_head_dim": 16},
    "embedding_gemma2_text": {"global_head_dim": 32},
    "gemma3n_text": {"num_kv_shared_layers": 2},
    "gemma4_text": {"global_head_dim": 32},
    "gemma4_unified_text": {"global_head_dim": 32},
    "glm_moe_dsa": {"index_head_dim": 24},
    "hy_v4": {"index_head_dim": 24},
    "kolibri1_1": {"index_num_heads": 1},
    "laguna": {"layer_types": (S + F) * 4},
    "longcat_flash": {"head_dim": 16},
    "mellum": {"layer_types": (S + F) * 4},
    "mimo_v2_flash": {"head_dim": 24, "num_key_value_heads": 2},
    "phi3": {"original_max_position_embeddings": 64},
    "phi4_multimodal": {"original_max_position_embeddings": 64},
    "step3p5": {"layer_types": (S + F) * 4},
    "zaya": {
        "layer_types": ["hybrid_sliding", "hybrid"] * 4,
        "sliding_window": 8,
        "num_key_value_heads": 2,
    },
}


def blocks(sliding, full):
    return {"rope_parameters": {SLIDING: sliding, FULL: full}}


def plain(base, **keys):
    return {"rope_type": "default", "rope_theta": base, **keys}


def changed(model_type):
    """Another base, head size and scaling, in the oldest spelling that transformers reads."""
    keys = {"rope_theta": 700.0, "rope_scaling": LATENT_YARN if model_type in LATENT else YARN}
    if model_type in KEYED:
        keys = blocks(plain(300.0), plain(700.0) | YARN)
    elif model_type in LONGROPE_ONLY:
        keys["rope_scaling"] = LONGROPE
    return small(model_type, **CHANGED.get(model_type, keys))


_GEMMA3 = {"rope_theta": 700.0, "rope_local_base_freq": 300.0, "rope_scaling": LINEAR}
_GEMMA4 = blocks(
    plain(300.0) | YARN,
    plain(700.0, rope_type="proportional", partial_rotary_factor=0.5, factor=2.0),
)
_MODERNBERT = {"global_rope_theta": 700.0, "local_rope_theta": 300.0, "rope_scaling": YARN}
_HALF = {"partial_rotary_factor": 0.5}
CHANGED = {
    "beam": blocks(plain(300.0) | YARN, None),
    # In the new spelling, as transformers loses a rope_scaling here.
    "cohere2_moe": {"rope_theta": 700.0, "rope_parameters": YARN | {"rope_theta": 700.0}},
    "deepseek_v4": {
        "rope_theta": 300.0,
        "compress_rope_theta": 700.0,
        "rope_scaling": YARN,
        "compress_ratios": [0, 0, 4, 128, 4, 128, 4, 0, 0],
    },
    "dots3_note_text": {"rope_parameters": plain(700.0) | LATENT_YARN},
    "gemma3_text": _GEMMA3,
    "gemma3n_text": _GEMMA3,
    "gemma4_text": _GEMMA4,
    "gemma4_unified_text": _GEMMA4,
    "laguna": blocks(plain(300.0), plain(700.0) | YARN | _HALF),
    "mimo_v2_flash": blocks(plain(300.0), plain(700.0) | YARN | _HALF),
    "mistral4": {"rope_parameters": plain(700.0, llama_4_scaling_beta=0.1) | LATENT_YARN},
    "modernbert": _MODERNBERT,
    "modernbert-decoder": _MODERNBERT,
    "olmo3": blocks(plain(300.0), plain(700.0) | YARN),
    # With equal lists, as transformers never applies long_factor here.
    "phimoe": {
        "rope_theta": 700.0,
        "rope_scaling": LONGROPE | MSCALES | {"long_factor": LONGROPE["short_factor"]},
    },
    "roformer": {"max_position_embeddings": 512},  # It has no key for a base or a scaling.
    "t5gemma2_decoder": _GEMMA3,
    "t5gemma2_text": _GEMMA3,
    "zaya": {
        "rope_parameters": {
            "hybrid_sliding": plain(300.0),
            "hybrid": plain(700.0) | YARN | _HALF,
            "rope_type": "default",
        }
    },
}

_ALPHA = {"type": "dynamic", "alpha": 1000.0, "factor": 1.0, "beta_fast": 32, "mscale": 1.0}
_NO_BASES = blocks({"rope_type": "default"}, LINEAR)
_BASES = [0, 300.0, 700.0, 300.0] * 2
_SU = {"type": "su", "short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [2.0, 3.0, 4.0, 5.0]}

# Each key that only some families read.
RULES = {
    "afmoe-period": small("afmoe", global_attn_every_n_layers=3),
    "axk1-half": small("axk1", rope_interleave=False),
    "bailing_hybrid-group": small(
        "bailing_hybrid", layer_group_size=3, head_dim=32, partial_rotary_factor=0.5
    ),
    "beam-reversed": small("beam", **blocks(None, plain(700.0))),
    "cohere2-period": small("cohere2", sliding_window_pattern=3),
    "cohere2_moe-dense": small("cohere2_moe", first_k_dense_replace=2),
    "cohere2_moe-sliding-dense": small(
        "cohere2_moe", first_k_dense_replace=3, prefix_dense_sliding_window_pattern=2
    ),
    "deepseek_v2-linear": small("deepseek_v2", rope_scaling=LINEAR | {"mscale_all_dim": 1.0}),
    "deepseek_v3-half": small("deepseek_v3", rope_interleave=False),
    "deepseek_v3-null": small("deepseek_v3", rope_interleave=None),
    "deepseek_v4-keyed": small(
        "deepseek_v4",
        rope_parameters={"main": plain(300.0) | _HALF, "compress": plain(700.0) | YARN | _HALF},
    ),
    "deepseek_v4-flat": small("deepseek_v4", rope_parameters=plain(10000.0) | YARN),
    "dory-no-bases": small("dory", **_NO_BASES),
    "dots3_note_text-bases": small("dots3_note_text", rope_theta=700.0, swa_rope_theta=300.0),
    "dots3_note_text-dense": small("dots3_note_text", use_dsa=False),
    "dots3_note_text-no-window": small("dots3_note_text", use_sliding_window=False),
    "embedding_gemma2_text-period": small("embedding_gemma2_text", sliding_window_pattern=3),
    "ergo-period": small("ergo", global_attention_every_n_layers=3),
    "ergo-all": small("ergo", **blocks(plain(300.0), plain(700.0))),
    "exaone4-no-window": small("exaone4", sliding_window=None, layer_types=F * 8),
    "exaone4-period": small("exaone4", sliding_window_pattern=3),
    "gemma3_text-period": small("gemma3_text", sliding_window_pattern=3),
    "gemma3_text-no-bases": small("gemma3_text", **_NO_BASES),
    "gemma4_text-one-width": small("gemma4_text", global_head_dim=16),
    "glm4_moe_lite-half": small("glm4_moe_lite", rope_interleave=False),
    "granite_swa-bases": small("granite_swa", layer_rope_theta=_BASES, rope_scaling=YARN),
    "granitemoe_swa-bases": small("granitemoe_swa", layer_rope_theta=_BASES),
    "hunyuan_v1_dense-alpha": small("hunyuan_v1_dense", rope_scaling=_ALPHA),
    "hunyuan_v1_moe-alpha": small("hunyuan_v1_moe", rope_scaling=_ALPHA),
    "lfm3-no-bases": small("lfm3", **_NO_BASES),
    "llama4_text-list": small("llama4_text", no_rope_layers=[0, 1, 1, 0, 0, 1, 0, 1]),
    "llama4_text-empty-list": small("llama4_text", no_rope_layers=[], no_rope_layer_interval=3),
    "minicpm3-longrope": small("minicpm3", rope_scaling=LONGROPE),
    "mistral4-half": small("mistral4", rope_interleave=False),
    "modernbert-period": small("modernbert", global_attn_every_n_layers=2),
    "molmo2_text-some": small("molmo2_text", rope_scaling=YARN, rope_scaling_layers=[3, 7]),
    "molmo2_text-none": small("molmo2_text", rope_scaling=YARN, rope_scaling_layers=[]),
    "muse_glimmer_text-list": small("muse_glimmer_text", layer_rope_theta=[0, 10000.0] * 4),
    "muse_spark_text-no-base": small("muse_spark_text", rope_scaling=LINEAR),
    "nanochat-longrope": small("nanochat", rope_scaling=LONGROPE),
    "nanochat-dynamic": small("nanochat", rope_scaling={"rope_type": "dynamic", "factor": 2.0}),
    "olmo3-flat": small("olmo3", rope_theta=500000.0, rope_scaling=YARN),
    "phi3-su": small("phi3", rope_scaling=_SU, **_HALF),
    "phi3-yarn": small("phi3", rope_scaling=_SU | {"type": "yarn"}, **_HALF),
    "phimoe-yarn": small("phimoe", rope_scaling=YARN | MSCALES),
    "sarvam_mla-released": small(
        "sarvam_mla", head_dim=576, rope_scaling=LATENT_YARN | {"rope_type": "deepseek_yarn"}
    ),
    "smollm3-period": small("smollm3", no_rope_layer_interval=3),
    "step3p5-lists": small(
        "step3p5",
        layer_types=(S + F) * 5,
        num_nextn_predict_layers=2,
        rope_theta=[300.0, 700.0] * 5,
        partial_rotary_factors=[1.0, 0.5] * 5,
        rope_scaling=YARN,
    ),
    "ultrabert-lists": small(
        "ultrabert", attention_windows=[0, 8] * 4, rope_theta=[700.0, 300.0] * 4
    ),
    "youtu-half": small("youtu", rope_interleave=False),
}
# Layer types that are written out, and in no family's own order.
RULES |= {
    f"{model_type}-listed": small(model_type, layer_types=(F + S + S + F) * 2)
    for model_type in ("cohere2", "flint", "gemma3_text", "gemma4_text", "lara_mini", "lfm3")
}
