"""SANA-Video: Wan's rotation, in heads of 112. Its linear attention also uses q and k unrotated."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "SanaVideoTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, default_head_dim=112)
