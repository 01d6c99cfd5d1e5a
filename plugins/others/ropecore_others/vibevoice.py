"""VibeVoice, for speech synthesis and recognition."""

from ropecore import Names, Wrapper

vibevoice = Wrapper(language_model="qwen2")
vibevoice_asr = Wrapper(language_model="qwen2")

NAMES = [
    Names(vibevoice, "vibevoice VibeVoiceForConditionalGeneration VibeVoiceModel", verified="run"),
    Names(
        vibevoice_asr,
        "vibevoice_asr VibeVoiceAsrForConditionalGeneration VibeVoiceAsrModel",
        verified="run",
    ),
]
