"""Kimi-VL."""

from ropecore import Names, Wrapper

kimi_vl = Wrapper(language_model="deepseek_v2", fixed=True)

NAMES = Names(kimi_vl, "kimi_vl KimiVLForConditionalGeneration", verified="run")
