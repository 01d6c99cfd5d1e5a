"""Arcee."""

from ropecore import Attention, Names, TextModel

arcee = TextModel(hidden_size=2560, heads=32, layers=32, max_position=4096, attention=Attention())

NAMES = Names(
    arcee,
    "arcee ArceeForCausalLM ArceeForQuestionAnswering ArceeForSequenceClassification",
    "ArceeForTokenClassification ArceeModel",
    verified="run",
)
