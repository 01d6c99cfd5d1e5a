"""EuroBERT."""

from ropecore import Attention, Names, TextModel

eurobert = TextModel(hidden_size=768, heads=12, layers=12, max_position=8192, attention=Attention())

NAMES = Names(
    eurobert,
    "eurobert EuroBertForMaskedLM EuroBertForSequenceClassification",
    "EuroBertForTokenClassification EuroBertModel",
    verified="run",
)
