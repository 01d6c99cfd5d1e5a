"""DiffLlama."""

from ropecore import Attention, Names, TextModel

diffllama = TextModel(
    hidden_size=2048, heads=32, layers=16, max_position=2048, attention=Attention()
)

NAMES = Names(
    diffllama,
    "diffllama DiffLlamaForCausalLM DiffLlamaForQuestionAnswering",
    "DiffLlamaForSequenceClassification DiffLlamaForTokenClassification DiffLlamaModel",
    verified="run",
)
