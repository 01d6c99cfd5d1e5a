"""Helium."""

from ropecore import Attention, Names, TextModel

helium = TextModel(
    hidden_size=2560,
    heads=20,
    layers=24,
    max_position=4096,
    head_dim=128,
    pairing="adjacent",
    base=100_000.0,
    attention=Attention(),
)

NAMES = Names(
    helium,
    "helium HeliumForCausalLM HeliumForSequenceClassification HeliumForTokenClassification",
    "HeliumModel",
    verified="run",
)
