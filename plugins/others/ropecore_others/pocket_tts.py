"""Pocket TTS."""

from ropecore import Attention, Names, TextModel

pocket_tts = TextModel(
    hidden_size=1024, heads=16, layers=6, max_position=8192, attention=Attention()
)

NAMES = Names(
    pocket_tts, "pocket_tts PocketTTSForConditionalGeneration PocketTTSModel", verified="run"
)
