"""MiniCPM-OCR. Its language model has M-RoPE sections, but all axes get the same position."""

from ropecore import Names, Wrapper

minicpm_ocr = Wrapper(language_model="qwen3_5_text")

NAMES = Names(
    minicpm_ocr, "minicpm_ocr MiniCPMOcrForConditionalGeneration MiniCPMOcrModel", verified="run"
)
