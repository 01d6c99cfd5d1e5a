"""Qwen2-Audio."""

from ropecore import Names, Wrapper

qwen2_audio = Wrapper(language_model="qwen2")

NAMES = Names(
    qwen2_audio, "qwen2_audio Qwen2AudioForConditionalGeneration Qwen2AudioModel", verified="run"
)
