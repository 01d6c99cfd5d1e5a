"""ViP-LLaVA."""

from ropecore import Names, Wrapper

vipllava = Wrapper(language_model="llama")

NAMES = Names(vipllava, "vipllava VipLlavaForConditionalGeneration VipLlavaModel", verified="run")
