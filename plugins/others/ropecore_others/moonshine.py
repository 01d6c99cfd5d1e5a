"""Moonshine, and Moonshine Streaming. The layers are the decoder's."""

from ropecore import Attention, Names, TextModel

SPELLINGS = {
    "num_attention_heads": "decoder_num_attention_heads",
    "num_hidden_layers": "decoder_num_hidden_layers",
}

moonshine = TextModel(
    hidden_size=288,
    heads=8,
    layers=6,
    max_position=512,
    pairing="adjacent",
    fraction=0.9,
    spellings=SPELLINGS,
    attention=Attention(),
)
moonshine_streaming = TextModel(
    hidden_size=320,
    heads=8,
    layers=6,
    max_position=4096,
    pairing="adjacent",
    fraction=1.0,
    scaling={"partial_rotary_factor": 0.8},
    attention=Attention(),
)

NAMES = [
    Names(moonshine, "moonshine MoonshineForConditionalGeneration MoonshineModel", verified="run"),
    Names(
        moonshine_streaming,
        "moonshine_streaming MoonshineStreamingForConditionalGeneration MoonshineStreamingModel",
        verified="run",
    ),
]
