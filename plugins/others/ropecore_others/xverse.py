"""XVERSE, dense and MoE."""

from ropecore import Names, TextModel

xverse = TextModel(head_dim="derived")

NAMES = Names(xverse, "xverse XverseForCausalLM XverseMoeForCausalLM", verified="run")
