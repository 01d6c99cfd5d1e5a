"""EXAONE 3."""

from ropecore import Attention, Names, TextModel

exaone = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=4096, base=500_000.0, attention=Attention()
)

NAMES = Names(exaone, "exaone ExaoneForCausalLM", verified="run")
