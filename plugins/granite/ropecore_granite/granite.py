"""Granite."""

from ropecore import Names, TextModel

granite = TextModel(hidden_size=4096, heads=32, layers=32, max_position=2048)

NAMES = Names(granite, "granite GraniteForCausalLM GraniteModel", verified="run")
