"""A.X K1."""

from ropecore import Names

from .latent import Latent

axk1 = Latent(layers=61, max_position=32768, pairing=None)

NAMES = Names(
    axk1,
    "axk1 AXK1Model AXK1ForCausalLM AXK1ForSequenceClassification AXK1ForTokenClassification",
    verified="run",
)
