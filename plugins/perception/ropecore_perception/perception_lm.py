"""Perception LM."""

from ropecore import Names, Wrapper

perception_lm = Wrapper(language_model="llama")

NAMES = Names(
    perception_lm,
    "perception_lm PerceptionLMForConditionalGeneration PerceptionLMModel",
    verified="run",
)
