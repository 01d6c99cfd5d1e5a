"""Phi-1 and Phi-2, which rotate half of each head."""

from ropecore import Attention, Names, TextModel

phi = TextModel(
    hidden_size=2048,
    heads=32,
    layers=24,
    max_position=2048,
    fraction=0.5,
    attention=Attention(
        norm="layer", switch=("qk_layernorm", False), eps=1e-5, eps_key="layer_norm_eps", bias=True
    ),
)

NAMES = Names(
    phi,
    "phi PhiForCausalLM PhiForSequenceClassification PhiForTokenClassification PhiModel",
    verified="run",
)
