"""Tele-FLM."""

from ropecore import Names, TextModel

teleflm = TextModel()

NAMES = Names(teleflm, "TeleFLM TeleFLMForCausalLM", verified="run")
