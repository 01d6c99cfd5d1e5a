"""Stable Audio rotates half the head. The token for the duration comes first."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "StableAudioDiTModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=64)
    return layout(head_dim, head_dim // 2, 10_000)
