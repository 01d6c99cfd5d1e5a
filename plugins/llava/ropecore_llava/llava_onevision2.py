"""LLaVA-OneVision 2."""

from ropecore import Names, Wrapper

llava_onevision2 = Wrapper(language_model="qwen3", fixed=True)

NAMES = Names(llava_onevision2, "LlavaOnevision2ForConditionalGeneration", verified="run")
