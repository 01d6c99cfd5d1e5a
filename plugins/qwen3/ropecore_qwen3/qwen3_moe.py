"""Qwen3 MoE."""

from ropecore import Attention, Names, TextModel

qwen3_moe = TextModel(
    hidden_size=2048, heads=32, layers=24, max_position=32768, attention=Attention(norm="rms")
)

NAMES = Names(
    qwen3_moe,
    "qwen3_moe Qwen3MoeForCausalLM Qwen3MoeForQuestionAnswering",
    "Qwen3MoeForSequenceClassification Qwen3MoeForTokenClassification Qwen3MoeModel",
    verified="run",
)
