"""Qwen3."""

from ropecore import Attention, Names, TextModel

qwen3 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=32768,
    head_dim=128,
    attention=Attention(norm="rms", assumes={"qk_norm": True}),
)

NAMES = [
    Names(
        qwen3,
        "qwen3 Qwen3ForCausalLM Qwen3ForQuestionAnswering Qwen3ForSequenceClassification",
        "Qwen3ForTokenClassification Qwen3Model",
        verified="run",
    ),
    Names(
        qwen3,
        "JinaForRanking Qwen3ForRewardModel VoyageQwen3BidirectionalEmbedModel",
        verified="run",
    ),
]
