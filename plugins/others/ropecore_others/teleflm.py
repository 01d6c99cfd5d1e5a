"""Tele-FLM."""

from ropecore import Attention, Names, TextModel

teleflm = TextModel(base="required", attention=Attention())

NAMES = Names(teleflm, "TeleFLM TeleFLMForCausalLM", verified="run")
