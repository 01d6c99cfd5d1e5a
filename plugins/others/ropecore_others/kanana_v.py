"""Kanana-V."""

from ropecore import Names, Wrapper

kanana_v = Wrapper(language_model="llama", fixed=True)

NAMES = Names(kanana_v, "KananaVForConditionalGeneration", verified="run")
