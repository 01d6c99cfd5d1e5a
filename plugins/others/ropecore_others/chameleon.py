"""Chameleon."""

from ropecore import Names, TextModel

chameleon = TextModel(hidden_size=4096, heads=32, layers=32, max_position=4096, head_dim="derived")

NAMES = Names(
    chameleon, "chameleon ChameleonForConditionalGeneration ChameleonModel", verified="run"
)
