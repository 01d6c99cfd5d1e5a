"""Granite 4 Vision."""

from ropecore import Attention, Names, TextModel, Wrapper

granite4_vision_text = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(scale=1.0, scale_key="attention_multiplier"),
)
granite4_vision = Wrapper(language_model="granite4_vision_text", fixed=True)

NAMES = [
    Names(granite4_vision_text, "granite4_vision_text Granite4VisionTextModel", verified="run"),
    Names(
        granite4_vision,
        "granite4_vision Granite4VisionForConditionalGeneration Granite4VisionModel",
        verified="run",
    ),
]
