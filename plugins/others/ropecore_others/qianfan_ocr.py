"""Qianfan-OCR."""

from ropecore import Names, Wrapper

qianfan_ocr = Wrapper(language_model="qwen3")

NAMES = Names(
    qianfan_ocr, "qianfan_ocr QianfanOCRForConditionalGeneration QianfanOCRModel", verified="run"
)
