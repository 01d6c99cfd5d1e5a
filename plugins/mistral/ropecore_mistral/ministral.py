"""Ministral."""

from ropecore import Attention, Names, TextModel

ministral = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=131072, attention=Attention()
)

NAMES = Names(
    ministral,
    "ministral MinistralForCausalLM MinistralForQuestionAnswering",
    "MinistralForSequenceClassification MinistralForTokenClassification MinistralModel",
    verified="run",
)
