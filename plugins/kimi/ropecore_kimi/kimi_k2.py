"""Kimi K2, which has DeepSeek V3's code."""

from ropecore import Attention, LatentModel, Names

kimi_k2 = LatentModel(
    layers=61,
    max_position=4096,
    pairing=None,
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)

NAMES = Names(kimi_k2, "kimi_k2", verified="read")
