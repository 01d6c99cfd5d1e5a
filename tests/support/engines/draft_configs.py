"""Small configs for the draft heads, and ways to make a case of one."""

from . import text_cases as text
from .case import Case, small
from .text_cases import (
    BASE,
    EXPERTS,
    FULL,
    INDEXER,
    SLIDING,
    WIDE,
    YARN,
)

CHUNKED = {"rope_type": "default", "mrope_section": [8, 14, 10]}
INTERLEAVED = {"rope_type": "default", "mrope_section": [14, 10, 8], "mrope_interleaved": True}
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
MUSE_TUNING = {
    "global_attn_cfg": [64, 0],
    "attn_temperature_tuning_layers": "global",
    "attn_temperature_tuning_floor_scale": 64,
    "attn_temperature_tuning_q_scale_constant": 0.2,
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


def dflash_with(**keys):
    return DFLASH | {"dflash_config": DFLASH["dflash_config"] | keys}


def after_permuting(attention, positions, q):
    """vLLM reorders the weights' adjacent pairs into half pairs as it loads them."""
    halves = q.unflatten(-1, (-1, 2)).transpose(-1, -2).flatten(-2)
    out, _ = attention.rotary_emb.forward_native(positions, halves)
    return out.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2)


def keys_of(config):
    return {key: value for key, value in config.items() if key != "model_type"}
