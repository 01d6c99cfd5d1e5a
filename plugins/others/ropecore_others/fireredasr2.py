"""FireRedASR 2, whose config is a Qwen2's with the encoder's keys added."""

from ropecore import Names, Wrapper

fireredasr2 = Wrapper(language_model="qwen2", fixed=True)

NAMES = Names(fireredasr2, "FireRedASR2ForConditionalGeneration", verified="run")
