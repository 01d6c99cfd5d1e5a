"""The first Unlimited-OCR, under the names that transformers has for it."""

from ropecore import Attention, Config, Names, RopeLayout, TextModel, Wrapper, hookimpl

unlimited_ocr_text = TextModel(
    hidden_size=1280,
    heads=10,
    layers=12,
    max_position=32768,
    head_dim="derived",
    attention=Attention(),
)
MODEL = Wrapper(
    language_model="unlimited_ocr_text", keys=["text_config", "language_config"], fixed=True
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.get("sparse_attention_config") is not None:
        raise config.error(
            "sparse_attention_config",
            "marks Unlimited-OCR-2, which has two axes. Load it with "
            "architecture='UnlimitedOCRForCausalLM'.",
        )
    return MODEL.rope_config(config)


NAMES = [
    Names(unlimited_ocr_text, "unlimited_ocr_text UnlimitedOcrTextModel", verified="run"),
    Names(
        __name__,
        "unlimited_ocr UnlimitedOcrForConditionalGeneration UnlimitedOcrModel",
        verified="run",
    ),
]
