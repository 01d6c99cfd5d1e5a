"""Music Flamingo. The rope keys beside its language model belong to the audio."""

from ropecore import Names, Wrapper

musicflamingo = Wrapper(language_model="qwen2", own_rope=True)

NAMES = Names(
    musicflamingo,
    "musicflamingo MusicFlamingoForConditionalGeneration MusicFlamingoModel",
    verified="run",
)
