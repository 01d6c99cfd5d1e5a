"""Eagle 2.5 VL."""

from ropecore import Names, Wrapper

eagle2_5_vl = Wrapper(keys=["text_config", "llm_config"])

NAMES = Names(eagle2_5_vl, "Eagle2_5_VLForConditionalGeneration", verified="run")
