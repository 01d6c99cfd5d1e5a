"""LFM3-Audio."""

from ropecore import Names, Wrapper

lfm3_audio = Wrapper(language_model="lfm3", keys=["lfm", "text_config"], fixed=True)

NAMES = Names(lfm3_audio, "lfm3_audio Lfm3AudioForConditionalGeneration", verified="run")
