"""Persimmon, which rotates half of each head."""

from ropecore import Attention, Names, TextModel

persimmon = TextModel(
    hidden_size=4096,
    heads=64,
    layers=36,
    max_position=16384,
    head_dim="derived",
    fraction=0.5,
    attention=Attention(
        norm="layer", switch=("qk_layernorm", True), eps=1e-5, eps_key="layer_norm_eps", bias=True
    ),
)

NAMES = Names(
    persimmon,
    "persimmon PersimmonForCausalLM PersimmonForSequenceClassification",
    "PersimmonForTokenClassification PersimmonModel",
    verified="run",
)
