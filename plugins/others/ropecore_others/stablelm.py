"""StableLM, which rotates a quarter of each head."""

from ropecore import Names, TextModel

stablelm = TextModel(
    hidden_size=2560, heads=32, layers=32, max_position=4096, head_dim="derived", fraction=0.25
)

NAMES = Names(
    stablelm,
    "stablelm StableLmForCausalLM StableLmForSequenceClassification",
    "StableLmForTokenClassification StableLmModel",
    verified="run",
)
