"""Muse Glimmer, and its assistant, in which every layer rotates."""

from ropecore import Names, TextModel

from .layers import with_nope_layers

muse_glimmer = TextModel(
    hidden_size=6656,
    heads=32,
    layers=52,
    max_position=131072,
    head_dim=128,
    finish=with_nope_layers,
)

muse_glimmer_assistant = TextModel(
    hidden_size=6656, heads=32, layers=5, max_position=131072, head_dim=128, base=500_000.0
)

NAMES = [
    Names(
        muse_glimmer,
        "muse_glimmer muse_glimmer_text MuseGlimmerTextModel MuseGlimmerModel",
        "MuseGlimmerForConditionalGeneration",
        verified="run",
    ),
    Names(
        muse_glimmer_assistant, "muse_glimmer_assistant MuseGlimmerAssistantModel", verified="run"
    ),
]
