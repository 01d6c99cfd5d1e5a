"""Ricursive. Only its sliding layers rotate."""

from ropecore import LayerPattern, Names, TextModel

ricursive = TextModel(
    hidden_size=5120,
    heads=80,
    layers=80,
    max_position=2097152,
    head_dim=128,
    fraction=1.0,
    layer_types={"sliding_attention": True, "full_attention": False},
    pattern=LayerPattern(usual="sliding_attention", period=5),
)

NAMES = Names(ricursive, "ricursive RicursiveForCausalLM", verified="run")
