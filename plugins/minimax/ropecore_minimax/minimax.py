"""MiniMax-Text-01 and M1. Their linear-attention layers have no rotary."""

from ropecore import Attention, LayerPattern, Names, TextModel

minimax = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=131072,
    base=1e6,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        period=2,
        phase=0,
        aliases={"attention": "full_attention", "mamba": "linear_attention"},
    ),
    attention=Attention(),
)

NAMES = Names(
    minimax,
    "minimax MiniMaxForCausalLM MiniMaxForQuestionAnswering MiniMaxForSequenceClassification",
    "MiniMaxForTokenClassification MiniMaxModel",
    verified="run",
)
