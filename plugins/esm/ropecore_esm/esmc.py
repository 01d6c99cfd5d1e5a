"""ESM Cambrian."""

from ropecore import Attention, Names, TextModel

esmc = TextModel(
    hidden_size=2560,
    heads=40,
    layers=80,
    max_position=2048,
    attention=Attention(norm="layer", eps=1e-5, eps_key=None, across_heads=True),
)

NAMES = Names(
    esmc,
    "esmc EsmcForMaskedLM EsmcForSequenceClassification EsmcForTokenClassification EsmcModel",
    verified="run",
)
