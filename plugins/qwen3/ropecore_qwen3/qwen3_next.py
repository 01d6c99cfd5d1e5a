"""Qwen3-Next. Full attention rotates a quarter of each head, and linear attention nothing."""

from ropecore import Attention, LayerPattern, Names, TextModel

qwen3_next = TextModel(
    hidden_size=2048,
    heads=16,
    layers=48,
    max_position=32768,
    head_dim=256,
    fraction=0.25,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        period=4,
        period_key="full_attention_interval",
        aliases={"attention": "full_attention", "mamba": "linear_attention"},
    ),
    attention=Attention(norm="rms", weight_offset=1),
)

NAMES = Names(
    qwen3_next,
    "qwen3_next Qwen3NextForCausalLM Qwen3NextForQuestionAnswering",
    "Qwen3NextForSequenceClassification Qwen3NextForTokenClassification Qwen3NextModel",
    verified="run",
)
