"""MiniCPM3."""

from ropecore import Names

from .latent import Latent

minicpm3 = Latent(layers=62, max_position=32768, rope_head_dim=32, pairing="half")

NAMES = Names(
    minicpm3,
    "minicpm3 MiniCPM3Model MiniCPM3ForCausalLM MiniCPM3ForSequenceClassification",
    verified="run",
)
