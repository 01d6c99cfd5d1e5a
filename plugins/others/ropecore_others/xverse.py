"""XVERSE, dense and MoE. The released configs leave the base, 10,000, to the code."""

from ropecore import Attention, Names, TextModel

xverse = TextModel(head_dim="derived", attention=Attention())

NAMES = Names(xverse, "xverse XverseForCausalLM XverseMoeForCausalLM", verified="run")
