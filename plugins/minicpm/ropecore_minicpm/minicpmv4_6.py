"""MiniCPM-V 4.6. Its language model has M-RoPE sections, but all axes get the same position."""

from ropecore import Names, Wrapper

minicpmv4_6 = Wrapper(language_model="qwen3_5_text")

NAMES = Names(
    minicpmv4_6, "minicpmv4_6 MiniCPMV4_6ForConditionalGeneration MiniCPMV4_6Model", verified="run"
)
