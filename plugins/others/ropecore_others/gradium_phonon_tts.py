"""Gradium Phonon TTS."""

from ropecore import Names, TextModel

gradium_phonon_tts = TextModel(hidden_size=768, heads=12, layers=6, max_position=8192)

NAMES = Names(
    gradium_phonon_tts,
    "gradium_phonon_tts GradiumPhononTTSForConditionalGeneration GradiumPhononTTSModel",
    verified="run",
)
