"""Step3-VL-10B."""

from ropecore import Names, Wrapper

step_vl = Wrapper(language_model="qwen3")

NAMES = Names(step_vl, "StepVLForConditionalGeneration", verified="run")
