"""ERNIE 4.5, dense and MoE, which pair adjacent channels."""

from ropecore import Attention, Names, TextModel

ernie4_5 = TextModel(
    hidden_size=1024,
    heads=16,
    layers=18,
    max_position=131072,
    head_dim=128,
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(),
)
ernie4_5_moe = TextModel(
    hidden_size=2560,
    heads=20,
    layers=28,
    max_position=131072,
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(),
)

NAMES = [
    Names(ernie4_5, "ernie4_5 Ernie4_5ForCausalLM Ernie4_5Model", verified="run"),
    Names(ernie4_5_moe, "ernie4_5_moe Ernie4_5_MoeForCausalLM Ernie4_5_MoeModel", verified="run"),
    Names(ernie4_5, "Ernie4_5_ForCausalLM", verified="run"),
]
