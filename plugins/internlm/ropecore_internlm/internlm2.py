"""InternLM 2, whose configs come with remote code."""

from ropecore import Attention, Names, TextModel

internlm2 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    head_dim="derived",
    attention=Attention(),
)

NAMES = Names(
    internlm2,
    "internlm2 InternLM2Model InternLM2ForCausalLM InternLM2ForSequenceClassification",
    "InternLM2ForTokenClassification InternLM2ForQuestionAnswering InternLM2ForRewardModel",
    verified="read",
)
