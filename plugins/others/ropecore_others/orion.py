"""Orion."""

from ropecore import Attention, Names, TextModel

orion = TextModel(head_dim="derived", base="required", attention=Attention())

NAMES = Names(orion, "orion OrionForCausalLM", verified="run")
