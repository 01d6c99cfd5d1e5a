"""Molmo 3."""

from ropecore import Names, TextModel, Wrapper

molmo3_text = TextModel(
    hidden_size=2560, heads=32, layers=36, max_position=16384, head_dim=128, base=5e6
)
molmo3 = Wrapper(language_model="molmo3_text", fixed=True, own_rope=True)

NAMES = [
    Names(molmo3_text, "molmo3_text Molmo3TextModel", verified="run"),
    Names(molmo3, "molmo3 Molmo3ForConditionalGeneration Molmo3Model", verified="run"),
]
