"""ESM Cambrian."""

from ropecore import Names, TextModel

esmc = TextModel(hidden_size=2560, heads=40, layers=80, max_position=2048)

NAMES = Names(
    esmc,
    "esmc EsmcForMaskedLM EsmcForSequenceClassification EsmcForTokenClassification EsmcModel",
    verified="run",
)
