"""Gradium Phonon TTS. Its weights pair adjacent channels, and transformers permutes them."""

from ropecore import Attention, Names, TextModel

gradium_phonon_tts = TextModel(
    hidden_size=768,
    heads=12,
    layers=6,
    max_position=8192,
    pairing="adjacent",
    attention=Attention(),
)

NAMES = Names(
    gradium_phonon_tts,
    "gradium_phonon_tts GradiumPhononTTSForConditionalGeneration GradiumPhononTTSModel",
    verified="run",
)
