"""Audio Flamingo 3."""

from ropecore import Names, Wrapper

audioflamingo3 = Wrapper(language_model="qwen2")

NAMES = Names(
    audioflamingo3,
    "audioflamingo3 AudioFlamingo3ForConditionalGeneration AudioFlamingo3Model",
    verified="run",
)
