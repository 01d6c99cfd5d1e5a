"""Phi-1 and Phi-2, which rotate half of each head."""

from ropecore import Names, TextModel

phi = TextModel(hidden_size=2048, heads=32, layers=24, max_position=2048, fraction=0.5)

NAMES = Names(
    phi,
    "phi PhiForCausalLM PhiForSequenceClassification PhiForTokenClassification PhiModel",
    verified="run",
)
