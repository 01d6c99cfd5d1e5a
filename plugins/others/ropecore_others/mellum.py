"""Mellum. A flat scaling is for the full-attention layers only."""

from ropecore import Attention, LayerPattern, LayerRope, Names, TextModel

mellum = TextModel(
    hidden_size=2304,
    heads=32,
    layers=28,
    max_position=131072,
    head_dim=128,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, base_key=None),
        "full_attention": LayerRope(base=500_000, scaled=True),
    },
    pattern=LayerPattern(usual="full_attention"),
    attention=Attention(norm="rms"),
)

NAMES = Names(mellum, "mellum MellumForCausalLM MellumModel", verified="run")
