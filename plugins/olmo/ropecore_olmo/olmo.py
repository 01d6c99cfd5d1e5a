"""OLMo."""

from ropecore import Attention, Names, TextModel

olmo = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(clip_key="clip_qkv"),
)

NAMES = Names(olmo, "olmo OlmoForCausalLM OlmoForSequenceClassification OlmoModel", verified="run")
