"""LongCat-AudioDiT rotates the whole head, and in cross-attention the text's keys too."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "LongCatAudioDiTTransformer", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("dit_dim", default=1536) // config.integer("dit_heads", default=24)
    return layout(head_dim, head_dim, 100_000)
