"""LLaVA-OneVision, and its version 1.5."""

from ropecore import Names, Wrapper

llava_onevision = Wrapper(language_model="qwen2")
llava_onevision1_5 = Wrapper(language_model="qwen3")

NAMES = [
    Names(
        llava_onevision,
        "llava_onevision LlavaOnevisionForConditionalGeneration LlavaOnevisionModel",
        verified="run",
    ),
    Names(
        llava_onevision1_5,
        "llava_onevision1_5 LlavaOnevision15ForConditionalGeneration LlavaOnevision15Model",
        verified="run",
    ),
    Names(llava_onevision, "BeeForConditionalGeneration RForConditionalGeneration", verified="run"),
]
