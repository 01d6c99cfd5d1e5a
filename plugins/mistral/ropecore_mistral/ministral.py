"""Ministral."""

from ropecore import Names, TextModel

ministral = TextModel(hidden_size=4096, heads=32, layers=32, max_position=131072)

NAMES = Names(
    ministral,
    "ministral MinistralForCausalLM MinistralForQuestionAnswering",
    "MinistralForSequenceClassification MinistralForTokenClassification MinistralModel",
    verified="run",
)
