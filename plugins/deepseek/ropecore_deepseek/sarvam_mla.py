"""Sarvam, with latent attention."""

from ropecore import Names

from .latent import Latent

sarvam_mla = Latent(layers=32, max_position=4096, pairing=None)

NAMES = Names(sarvam_mla, "sarvam_mla SarvamMLAForCausalLM", verified="run")
