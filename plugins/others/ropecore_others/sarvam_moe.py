"""Sarvam MoE."""

from ropecore import Attention, Names, TextModel

sarvam_moe = TextModel(
    hidden_size=4096,
    heads=64,
    layers=19,
    max_position=131072,
    head_dim=64,
    base=8e6,
    fraction=1.0,
    attention=Attention(norm="rms", switch=("use_qk_norm", True)),
)

NAMES = Names(sarvam_moe, "sarvam_moe SarvamMoEForCausalLM", verified="run")
