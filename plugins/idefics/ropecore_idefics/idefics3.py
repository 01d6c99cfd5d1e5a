"""Idefics 3."""

from ropecore import Names, Wrapper

idefics3 = Wrapper(language_model="llama")

NAMES = Names(idefics3, "idefics3 Idefics3ForConditionalGeneration Idefics3Model", verified="run")
