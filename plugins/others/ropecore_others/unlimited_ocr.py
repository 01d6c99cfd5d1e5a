"""Unlimited-OCR."""

from ropecore import Names, TextModel, Wrapper

unlimited_ocr_text = TextModel(
    hidden_size=1280, heads=10, layers=12, max_position=32768, head_dim="derived"
)
unlimited_ocr = Wrapper(
    language_model="unlimited_ocr_text", keys=["text_config", "language_config"], fixed=True
)

NAMES = [
    Names(unlimited_ocr_text, "unlimited_ocr_text UnlimitedOcrTextModel", verified="run"),
    Names(
        unlimited_ocr,
        "unlimited_ocr UnlimitedOcrForConditionalGeneration UnlimitedOcrModel",
        verified="run",
    ),
]
