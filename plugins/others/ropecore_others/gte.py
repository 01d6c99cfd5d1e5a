"""GTE."""

from ropecore import Names, TextModel

gte = TextModel(hidden_size=768, heads=12, layers=12, max_position=8192, base=160_000.0)

NAMES = Names(
    gte,
    "gte GteForMaskedLM GteForSequenceClassification GteForTokenClassification GteModel",
    verified="run",
)
