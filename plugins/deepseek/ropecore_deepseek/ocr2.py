"""DeepSeek-OCR 2, which has no latent attention."""

from ropecore import Attention, Names, TextModel, Wrapper

deepseek_ocr2_text = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    head_dim="derived",
    attention=Attention(),
)
deepseek_ocr2 = Wrapper(language_model="deepseek_ocr2_text", fixed=True)

NAMES = [
    Names(deepseek_ocr2_text, "deepseek_ocr2_text DeepseekOcr2TextModel", verified="run"),
    Names(
        deepseek_ocr2,
        "deepseek_ocr2 DeepseekOcr2ForConditionalGeneration DeepseekOcr2Model",
        verified="run",
    ),
]
