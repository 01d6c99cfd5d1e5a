"""Nomic BERT."""

from ropecore import Names, TextModel

nomic_bert = TextModel(hidden_size=768, heads=12, layers=12, max_position=2048, base=1_000.0)

NAMES = Names(
    nomic_bert,
    "nomic_bert NomicBertForMaskedLM NomicBertForSequenceClassification",
    "NomicBertForTokenClassification NomicBertModel",
    verified="run",
)
