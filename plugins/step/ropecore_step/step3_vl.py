"""Step3."""

from ropecore import Names, Wrapper

step3_vl = Wrapper(language_model="step3_text", fixed=True)

NAMES = Names(step3_vl, "step3_vl Step3VLForConditionalGeneration", verified="run")
