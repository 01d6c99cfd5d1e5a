"""Granite MoE, with and without shared experts."""

from ropecore import Attention, Names, TextModel

granitemoe = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(scale=1.0, scale_key="attention_multiplier"),
)
granitemoeshared = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(scale=1.0, scale_key="attention_multiplier"),
)

NAMES = [
    Names(granitemoe, "granitemoe GraniteMoeForCausalLM GraniteMoeModel", verified="run"),
    Names(
        granitemoeshared,
        "granitemoeshared GraniteMoeSharedForCausalLM GraniteMoeSharedModel",
        verified="run",
    ),
]
