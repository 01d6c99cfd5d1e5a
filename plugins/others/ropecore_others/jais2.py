"""Jais 2."""

from ropecore import Attention, Names, TextModel

jais2 = TextModel(hidden_size=3328, heads=26, layers=32, max_position=8192, attention=Attention())

NAMES = Names(jais2, "jais2 Jais2ForCausalLM Jais2Model", verified="run")
