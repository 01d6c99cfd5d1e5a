"""Code World Model."""

from ropecore import Attention, Names, TextModel

SCALING = {
    "rope_type": "llama3",
    "factor": 16.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}

cwm = TextModel(
    hidden_size=6144,
    heads=48,
    layers=64,
    max_position=131072,
    head_dim=128,
    base=1e6,
    scaling=SCALING,
    attention=Attention(),
)

NAMES = Names(cwm, "cwm CwmForCausalLM CwmModel", verified="run")
