"""Granite Speech, and Granite Speech Plus."""

from ropecore import Names, Wrapper

granite_speech = Wrapper(language_model="granite")
granite_speech_plus = Wrapper(language_model="granite")

NAMES = [
    Names(
        granite_speech,
        "granite_speech GraniteSpeechForConditionalGeneration GraniteSpeechModel",
        verified="run",
    ),
    Names(
        granite_speech_plus,
        "granite_speech_plus GraniteSpeechPlusForConditionalGeneration GraniteSpeechPlusModel",
        verified="run",
    ),
]
