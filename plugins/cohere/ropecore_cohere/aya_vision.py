"""Aya Vision."""

from ropecore import Names, Wrapper

aya_vision = Wrapper(language_model="cohere2")

NAMES = Names(
    aya_vision, "aya_vision AyaVisionForConditionalGeneration AyaVisionModel", verified="run"
)
