"""Evolla."""

from ropecore import Attention, Names, TextModel

evolla = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=8192, base=500_000.0, attention=Attention()
)

NAMES = Names(evolla, "evolla EvollaForProteinText2Text EvollaModel", verified="run")
