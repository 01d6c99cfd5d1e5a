"""Doge."""

from ropecore import Names, TextModel

doge = TextModel(hidden_size=1024, heads=8, layers=32, max_position=2048)

NAMES = Names(doge, "doge DogeForCausalLM DogeForSequenceClassification DogeModel", verified="run")
