"""Kimi-Audio, whose config is a Qwen2's. The layers that generate speech are not counted."""

from ropecore import Names, Wrapper

kimi_audio = Wrapper(language_model="qwen2", fixed=True)

NAMES = Names(kimi_audio, "MoonshotKimiaForCausalLM", verified="run")
