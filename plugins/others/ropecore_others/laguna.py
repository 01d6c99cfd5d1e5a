"""Laguna. A flat scaling is for the full-attention layers, which rotate half of each head."""

from ropecore import LayerPattern, LayerRope, Names, TextModel

laguna = TextModel(
    hidden_size=2048,
    heads=48,
    layers=40,
    max_position=131072,
    head_dim=128,
    fraction=1.0,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, base_key=None),
        "full_attention": LayerRope(base=500_000, fraction=0.5, scaled=True),
    },
    pattern=LayerPattern(usual="full_attention"),
)

NAMES = Names(laguna, "laguna LagunaForCausalLM LagunaModel", verified="run")
