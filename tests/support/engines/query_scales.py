"""Ways to ask vLLM's models for their factor on each query. See `Case.query_scale`."""

import copy

import torch


def in_forward(attention, config, positions):
    """Runs the attention's own forward on queries of ones, with all but the scale taken out."""
    probe = copy.copy(attention)
    ones = torch.ones(len(positions), attention.q_size + 2 * attention.kv_size)
    vars(probe).update(
        qkv_proj=lambda hidden: (ones, None),
        rotary_emb=lambda at, q, k: (q, k),
        qk_norm=None,
        attn=lambda q, k, v: q,
        o_proj=lambda q: (q, None),
    )
    return probe.forward(positions, None)[:, 0]


def stated(attention, config, positions):
    from vllm.model_executor.models.deepseek_v2 import _get_llama_4_scaling

    if (keys := getattr(config, "llama_4_scaling", None)) is None:
        return None
    length = keys["original_max_position_embeddings"]
    return _get_llama_4_scaling(length, keys["beta"], positions).flatten()


def muse_spark(attention, config, positions):
    if not attention.use_attn_temperature_tuning:
        return None
    return attention._get_attn_temperature_scale(positions).flatten()
