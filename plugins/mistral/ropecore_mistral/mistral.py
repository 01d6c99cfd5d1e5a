"""Mistral."""

from ropecore import Names, TextModel

mistral = TextModel(hidden_size=4096, heads=32, layers=32, max_position=131072)

NAMES = Names(
    mistral,
    "mistral MistralForCausalLM MistralForQuestionAnswering MistralForSequenceClassification",
    "MistralForTokenClassification MistralModel",
    verified="run",
)
