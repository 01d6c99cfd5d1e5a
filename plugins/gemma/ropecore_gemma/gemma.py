"""The first Gemma."""

from ropecore import Attention, Names, TextModel

gemma = TextModel(
    hidden_size=3072, heads=16, layers=28, max_position=8192, head_dim=256, attention=Attention()
)

NAMES = Names(
    gemma,
    "gemma GemmaForCausalLM GemmaForSequenceClassification GemmaForTokenClassification",
    "GemmaModel",
    verified="run",
)
