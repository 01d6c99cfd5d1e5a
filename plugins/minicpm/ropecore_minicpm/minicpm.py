"""MiniCPM 1, 2 and 4. vLLM derives the head size, where SGLang reads `head_dim`."""

from ropecore import Names, TextModel

minicpm = TextModel()

NAMES = Names(minicpm, "minicpm MiniCPMForCausalLM", verified="run")
