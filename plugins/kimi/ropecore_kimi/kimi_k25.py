"""Kimi K2.5."""

from ropecore import Names, Wrapper

kimi_k25 = Wrapper(language_model="deepseek_v3")

NAMES = [
    Names(kimi_k25, "kimi_k25 Kimi_K25ForConditionalGeneration Kimi_K25Model", verified="run"),
    Names(kimi_k25, "KimiK25ForConditionalGeneration", verified="run"),
]
