"""Muse Glimmer, and its assistant, in which every layer rotates."""

from ropecore import Attention, Config, Names, RopeLayout, TextModel, hookimpl

from .flat import flat_layout, is_flat
from .layers import with_nope_layers


class MuseGlimmer(TextModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """transformers' config describes half pairs. SGLang's has the same names."""
        return flat_layout(config) if is_flat(config) else super().rope_config(config)


muse_glimmer = MuseGlimmer(
    hidden_size=6656,
    heads=32,
    layers=52,
    max_position=131072,
    head_dim=128,
    finish=with_nope_layers,
    attention=Attention(norm="rms", eps=1e-5, weights=None, multiplier=("qk_scale_factor", 3.87)),
)

muse_glimmer_assistant = TextModel(
    hidden_size=6656,
    heads=32,
    layers=5,
    max_position=131072,
    head_dim=128,
    base=500_000.0,
    attention=Attention(norm="rms", eps=1e-5),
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
