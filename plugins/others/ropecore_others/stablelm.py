"""StableLM, which rotates a quarter of each head."""

from ropecore import Attention, Names, TextModel

stablelm = TextModel(
    hidden_size=2560,
    heads=32,
    layers=32,
    max_position=4096,
    head_dim="derived",
    fraction=0.25,
    attention=Attention(
        norm="layer",
        switch=("qk_layernorm", False),
        eps=1e-5,
        eps_key="layer_norm_eps",
        weights="per_head",
        kv_heads=32,
    ),
)

NAMES = Names(
    stablelm,
    "stablelm StableLmForCausalLM StableLmForSequenceClassification",
    "StableLmForTokenClassification StableLmModel",
    verified="run",
)
