"""Granite."""

from ropecore import Attention, Names, TextModel

granite = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(scale=1.0, scale_key="attention_multiplier"),
)

NAMES = Names(granite, "granite GraniteForCausalLM GraniteModel", verified="run")
