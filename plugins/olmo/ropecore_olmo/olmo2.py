"""OLMo 2."""

from ropecore import Attention, Names, TextModel

olmo2 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(norm="rms", eps=1e-5, across_heads=True),
)

NAMES = Names(
    olmo2, "olmo2 Olmo2ForCausalLM Olmo2ForSequenceClassification Olmo2Model", verified="run"
)
