"""Command R, which pairs adjacent channels."""

from ropecore import Names, TextModel

cohere = TextModel(
    hidden_size=8192, heads=64, layers=40, max_position=8192, pairing="adjacent", base=500_000.0
)

NAMES = Names(cohere, "cohere CohereForCausalLM CohereModel", verified="run")
