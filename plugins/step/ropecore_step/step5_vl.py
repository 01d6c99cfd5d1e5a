"""Step 5, with vision."""

from ropecore import Names, Wrapper

step5_vl = Wrapper(language_model="step5", fixed=True)

NAMES = Names(step5_vl, "step5_vl Step5ForConditionalGeneration", verified="run")
