"""Doge."""

from ropecore import Attention, Names, TextModel

doge = TextModel(
    hidden_size=1024, heads=8, layers=32, max_position=2048, attention=Attention(norm="rms")
)

NAMES = Names(doge, "doge DogeForCausalLM DogeForSequenceClassification DogeModel", verified="run")
