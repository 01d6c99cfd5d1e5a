"""LFM2-VL."""

from ropecore import Names, Wrapper

lfm2_vl = Wrapper(language_model="lfm2")

NAMES = Names(lfm2_vl, "lfm2_vl Lfm2VlForConditionalGeneration Lfm2VlModel", verified="run")
