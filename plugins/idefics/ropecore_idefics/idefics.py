"""The first Idefics."""

from ropecore import Names, TextModel

idefics = TextModel(hidden_size=4096, heads=32, layers=32, max_position=2048, head_dim="derived")

NAMES = Names(idefics, "idefics IdeficsForVisionText2Text IdeficsModel", verified="run")
