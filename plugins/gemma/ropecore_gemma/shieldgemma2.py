"""ShieldGemma 2."""

from ropecore import Names, Wrapper

shieldgemma2 = Wrapper(language_model="gemma3_text")

NAMES = Names(shieldgemma2, "shieldgemma2 ShieldGemma2ForImageClassification", verified="run")
