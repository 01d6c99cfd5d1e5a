"""Ovis 2.5."""

from ropecore import Names, Wrapper

ovis2_5 = Wrapper(language_model="qwen3")

NAMES = Names(ovis2_5, "ovis2_5 Ovis2_5ForConditionalGeneration Ovis2_5Model", verified="run")
