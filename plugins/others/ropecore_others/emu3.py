"""Emu3."""

from ropecore import Attention, Names, TextModel, Wrapper

emu3_text_model = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=9216, base=1e6, attention=Attention()
)
emu3 = Wrapper(language_model="emu3_text_model", fixed=True)

NAMES = [
    Names(emu3_text_model, "emu3_text_model Emu3ForCausalLM Emu3TextModel", verified="run"),
    Names(emu3, "emu3 Emu3ForConditionalGeneration Emu3Model", verified="run"),
]
