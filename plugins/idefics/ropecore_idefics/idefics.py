"""The first Idefics."""

from ropecore import Attention, Names, TextModel

idefics = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    head_dim="derived",
    attention=Attention(),
)

NAMES = Names(idefics, "idefics IdeficsForVisionText2Text IdeficsModel", verified="run")
