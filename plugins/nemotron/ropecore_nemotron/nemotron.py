"""Nemotron, which rotates half of each head."""

from ropecore import Attention, Names, TextModel

nemotron = TextModel(
    hidden_size=6144, heads=48, layers=32, max_position=4096, fraction=0.5, attention=Attention()
)

NAMES = Names(
    nemotron,
    "nemotron NemotronForCausalLM NemotronForQuestionAnswering",
    "NemotronForSequenceClassification NemotronForTokenClassification NemotronModel",
    verified="run",
)
