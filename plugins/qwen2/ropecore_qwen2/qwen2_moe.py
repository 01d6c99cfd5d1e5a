"""Qwen1.5 and Qwen2 MoE."""

from ropecore import Attention, Names, TextModel

qwen2_moe = TextModel(
    hidden_size=2048, heads=16, layers=24, max_position=32768, attention=Attention()
)

NAMES = Names(
    qwen2_moe,
    "qwen2_moe Qwen2MoeModel Qwen2MoeForCausalLM Qwen2MoeForSequenceClassification",
    "Qwen2MoeForTokenClassification Qwen2MoeForQuestionAnswering",
    verified="run",
)
