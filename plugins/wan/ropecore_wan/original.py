"""Wan 2.1 and 2.2 in the format of Wan's own repositories, whose `model_type` names a task.

The vectors come from diffusers' port, with the same sizes under its names.
"""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import STEP, axial_input_positions, normalised

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "WanModel", "VaceWanModel", verified="read")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.string("model_type", default=None) == "s2v":
        raise config.error("model_type", "is 's2v', which places its tokens by another rule.")
    heads = config.integer("num_heads", default=16)
    head_dim = config.integer("dim", default=2048) // heads
    return normalised(config, heads, head_dim, replace(STEP, switch=("qk_norm", True)))
