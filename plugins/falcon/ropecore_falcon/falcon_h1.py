"""Falcon-H1."""

from ropecore import Names, TextModel

falcon_h1 = TextModel(hidden_size=4096, heads=32, layers=32, max_position=8192)

NAMES = Names(falcon_h1, "falcon_h1 FalconH1ForCausalLM FalconH1Model", verified="run")
