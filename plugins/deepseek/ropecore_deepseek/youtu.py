"""Youtu-LLM."""

from ropecore import Names

from .latent import Latent

youtu = Latent(layers=32, max_position=131072, pairing=None)

NAMES = Names(youtu, "youtu YoutuModel YoutuForCausalLM", verified="run")
