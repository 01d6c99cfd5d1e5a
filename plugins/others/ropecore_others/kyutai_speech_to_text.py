"""Kyutai's speech-to-text model."""

from ropecore import Attention, Names, TextModel

kyutai_speech_to_text = TextModel(
    hidden_size=2048, heads=32, layers=48, max_position=750, attention=Attention()
)

NAMES = Names(
    kyutai_speech_to_text,
    "kyutai_speech_to_text KyutaiSpeechToTextForConditionalGeneration KyutaiSpeechToTextModel",
    verified="run",
)
