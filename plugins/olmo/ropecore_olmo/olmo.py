"""OLMo."""

from ropecore import Names, TextModel

olmo = TextModel(hidden_size=4096, heads=32, layers=32, max_position=2048)

NAMES = Names(olmo, "olmo OlmoForCausalLM OlmoForSequenceClassification OlmoModel", verified="run")
