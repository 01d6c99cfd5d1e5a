"""Granite Docling."""

from ropecore import Attention, Names, TextModel, Wrapper

granite_docling_text = TextModel(
    hidden_size=1024,
    heads=16,
    layers=28,
    max_position=32768,
    attention=Attention(scale=1 / 64, scale_key="attention_multiplier"),
)
granite_docling = Wrapper(language_model="granite_docling_text", fixed=True)

NAMES = [
    Names(granite_docling_text, "granite_docling_text GraniteDoclingTextModel", verified="run"),
    Names(
        granite_docling,
        "granite_docling GraniteDoclingForConditionalGeneration GraniteDoclingModel",
        verified="run",
    ),
]
