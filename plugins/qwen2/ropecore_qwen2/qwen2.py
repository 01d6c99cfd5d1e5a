"""Qwen1.5, Qwen2 and Qwen2.5."""

from ropecore import Attention, Names, TextModel

qwen2 = TextModel(hidden_size=4096, heads=32, layers=32, max_position=32768, attention=Attention())

NAMES = Names(
    qwen2,
    "qwen2 Qwen2Model Qwen2ForCausalLM Qwen2ForSequenceClassification",
    "Qwen2ForTokenClassification Qwen2ForQuestionAnswering Qwen2ForRewardModel",
    "Qwen2ForProcessRewardModel",
    verified="run",
)
