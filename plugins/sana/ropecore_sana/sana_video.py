"""SANA-Video: Wan's rotation, in heads of 112. Its linear attention also uses q and k unrotated."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, spec

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "SanaVideoTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("rope_max_seq_len")  # the length of the model's table
    own = spec(config.integer("attention_head_dim", default=112))
    return RopeLayout({"default": own}, attention={"default": None})
