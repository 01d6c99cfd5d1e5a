"""Persimmon, which rotates half of each head."""

from ropecore import Names, TextModel

persimmon = TextModel(
    hidden_size=4096, heads=64, layers=36, max_position=16384, head_dim="derived", fraction=0.5
)

NAMES = Names(
    persimmon,
    "persimmon PersimmonForCausalLM PersimmonForSequenceClassification",
    "PersimmonForTokenClassification PersimmonModel",
    verified="run",
)
