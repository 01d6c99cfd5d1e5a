"""LLaVA."""

from ropecore import Names, Wrapper

llava = Wrapper(language_model="llama")

NAMES = Names(llava, "llava LlavaForConditionalGeneration LlavaModel", verified="run")
