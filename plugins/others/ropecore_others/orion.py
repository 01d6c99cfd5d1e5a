"""Orion."""

from ropecore import Names, TextModel

orion = TextModel(head_dim="derived")

NAMES = Names(orion, "orion OrionForCausalLM", verified="run")
