"""Chameleon."""

from ropecore import Attention, Names, TextModel

chameleon = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=4096,
    head_dim="derived",
    attention=Attention(
        norm="layer", eps=1e-5, eps_key=None, weights="per_head", bias=True, kv_heads=32
    ),
)

NAMES = Names(
    chameleon, "chameleon ChameleonForConditionalGeneration ChameleonModel", verified="run"
)
