"""LFM3-VL."""

from ropecore import Names, Wrapper

lfm3_vl = Wrapper(language_model="lfm3")

NAMES = [
    Names(lfm3_vl, "lfm3_vl Lfm3VlForConditionalGeneration Lfm3VlModel", verified="run"),
    Names(lfm3_vl, "lfm3_omni Lfm3OmniForConditionalGeneration", verified="run"),
]
