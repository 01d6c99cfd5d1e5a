"""LightOnOCR."""

from ropecore import Names, Wrapper

lighton_ocr = Wrapper(
    language_model="qwen3",
    absent={
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 28,
        "max_position_embeddings": 40960,
        "rope_theta": 1e6,
    },
)

NAMES = [
    Names(
        lighton_ocr,
        "lighton_ocr LightOnOcrForConditionalGeneration LightOnOcrModel",
        verified="run",
    ),
    Names(lighton_ocr, "LightOnOCRForConditionalGeneration", verified="run"),
]
