"""Gemma 2."""

from ropecore import Names, TextModel

gemma2 = TextModel(hidden_size=2304, heads=8, layers=26, max_position=8192, head_dim=256)

NAMES = Names(
    gemma2,
    "gemma2 Gemma2ForCausalLM Gemma2ForSequenceClassification Gemma2ForTokenClassification",
    "Gemma2Model",
    verified="run",
)
