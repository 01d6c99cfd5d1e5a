"""Mistral."""

from ropecore import Attention, Names, TextModel

from .query_scales import with_stated_scale

mistral = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=131072,
    finish=with_stated_scale,
    attention=Attention(),
)

NAMES = Names(
    mistral,
    "mistral MistralForCausalLM MistralForQuestionAnswering MistralForSequenceClassification",
    "MistralForTokenClassification MistralModel",
    verified="run",
)
