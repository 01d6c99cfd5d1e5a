"""MiniMax Music 3 rotates the first `rotary_dim` channels. The timestep's token comes first."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "MiniMaxMusic3Transformer1DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=64)
    return layout(head_dim, config.integer("rotary_dim", default=32), 10_000)
