"""MiMo-7B."""

from ropecore import Names, TextModel

mimo = TextModel()

NAMES = Names(mimo, "mimo MiMoForCausalLM", verified="run")
