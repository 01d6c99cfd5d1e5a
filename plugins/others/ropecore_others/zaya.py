"""ZAYA. A flat scaling is for the "hybrid" layers only."""

from ropecore import LayerPattern, LayerRope, Names, TextModel

zaya = TextModel(
    hidden_size=2048,
    heads=8,
    layers=40,
    max_position=131072,
    head_dim=128,
    fraction=1.0,
    layer_types={
        "hybrid_sliding": LayerRope(base=10_000, fraction=0.5, base_key=None),
        "hybrid": LayerRope(base=5_000_000, fraction=0.5, scaled=True),
    },
    pattern=LayerPattern(usual="hybrid"),
    attention="q, k and v pass through convolutions, and k has a learned temperature.",
)

NAMES = Names(zaya, "zaya ZayaModel ZayaForCausalLM", verified="run")
