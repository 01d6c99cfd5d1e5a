"""Ovis 2."""

from ropecore import Names, Wrapper

ovis2 = Wrapper(language_model="qwen2")

NAMES = Names(ovis2, "ovis2 Ovis2ForConditionalGeneration Ovis2Model", verified="run")
