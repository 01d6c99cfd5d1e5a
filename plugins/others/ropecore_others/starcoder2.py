"""StarCoder 2."""

from ropecore import Attention, Names, TextModel

starcoder2 = TextModel(
    hidden_size=3072, heads=24, layers=30, max_position=4096, attention=Attention()
)

NAMES = Names(
    starcoder2,
    "starcoder2 Starcoder2ForCausalLM Starcoder2ForSequenceClassification",
    "Starcoder2ForTokenClassification Starcoder2Model",
    verified="run",
)
