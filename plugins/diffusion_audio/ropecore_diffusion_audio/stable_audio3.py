"""Stable Audio 3 rotates half the head. Its memory tokens come first."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "StableAudio3DiTModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("embed_dim", default=1536) // config.integer("num_heads", default=24)
    return layout(head_dim, head_dim // 2, 10_000)
