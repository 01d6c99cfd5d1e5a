"""Llama 4, which pairs adjacent channels."""

from ropecore import Names, TextModel

from .layers import with_nope_layers

llama4 = TextModel(
    hidden_size=5120,
    heads=40,
    layers=48,
    max_position=131072,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    finish=with_nope_layers,
)

NAMES = Names(
    llama4,
    "llama4 llama4_text Llama4TextModel Llama4ForCausalLM Llama4ForConditionalGeneration",
    verified="run",
)
