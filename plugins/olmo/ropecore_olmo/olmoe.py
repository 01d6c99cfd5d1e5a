"""OLMoE."""

from ropecore import Names, TextModel

olmoe = TextModel(hidden_size=2048, heads=16, layers=16, max_position=4096)

NAMES = Names(olmoe, "olmoe OlmoeForCausalLM OlmoeModel", verified="run")
