"""MiniCPM5 MoE."""

from ropecore import Attention, Names, TextModel

minicpm5_moe = TextModel(
    hidden_size=2048,
    heads=32,
    layers=28,
    max_position=524288,
    head_dim=128,
    base=5e6,
    attention=Attention(),
)

NAMES = [
    Names(minicpm5_moe, "minicpm5_moe MiniCPM5MoeForCausalLM MiniCPM5MoeModel", verified="run"),
    Names(minicpm5_moe, "MiniCPM5ForCausalLM MiniCPM5MoEForCausalLM", verified="run"),
]
