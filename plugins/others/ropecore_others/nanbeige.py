"""Nanbeige. Each pass through the layers rotates alike."""

from ropecore import Attention, Names, TextModel

nanbeige = TextModel(
    hidden_size=3072, heads=48, layers=22, max_position=4096, base=50_000.0, attention=Attention()
)

NAMES = Names(
    nanbeige, "nanbeige NanbeigeForCausalLM NanbeigeForSequenceClassification", verified="run"
)
