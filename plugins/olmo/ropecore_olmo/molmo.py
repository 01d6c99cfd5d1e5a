"""The first Molmo, whatever language model it was trained from."""

from ropecore import Names, TextModel

molmo = TextModel(head_dim="derived")

NAMES = Names(molmo, "molmo MolmoForCausalLM", verified="run")
