"""Cohere 2 Vision."""

from ropecore import Names, Wrapper

cohere2_vision = Wrapper(language_model="cohere2")

NAMES = Names(
    cohere2_vision,
    "cohere2_vision Cohere2VisionForConditionalGeneration Cohere2VisionModel",
    verified="run",
)
