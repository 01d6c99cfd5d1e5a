"""Aria."""

from ropecore import Attention, Names, TextModel, Wrapper

aria_text = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=2048, attention=Attention()
)
aria = Wrapper(language_model="aria_text", fixed=True)

NAMES = [
    Names(aria_text, "aria_text AriaTextForCausalLM AriaTextModel", verified="run"),
    Names(aria, "aria AriaForConditionalGeneration AriaModel", verified="run"),
]
