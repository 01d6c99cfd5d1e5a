"""Jev. Its language model has M-RoPE sections, but all axes get the same position."""

from ropecore import Names, Wrapper

jev = Wrapper(language_model="qwen3_5_text")

NAMES = Names(jev, "jev JevForDecision", verified="run")
