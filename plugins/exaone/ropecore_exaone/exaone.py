"""EXAONE 3."""

from ropecore import Names, TextModel

exaone = TextModel(hidden_size=4096, heads=32, layers=32, max_position=4096, base=500_000.0)

NAMES = Names(exaone, "exaone ExaoneForCausalLM", verified="run")
