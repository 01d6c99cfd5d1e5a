"""Param 2 MoE."""

from ropecore import Attention, Names, TextModel

param2moe = TextModel(
    hidden_size=2048,
    heads=32,
    layers=21,
    max_position=32768,
    head_dim=64,
    base=500_000.0,
    fraction=1.0,
    attention=Attention(norm="rms", switch=("use_qk_norm", True)),
)

NAMES = Names(param2moe, "param2moe Param2MoEForCausalLM", verified="run")
