"""Falcon-H1."""

from ropecore import Attention, Names, TextModel

falcon_h1 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=8192,
    attention=Attention(multiplier=("key_multiplier", 1.0)),
)

NAMES = Names(falcon_h1, "falcon_h1 FalconH1ForCausalLM FalconH1Model", verified="run")
