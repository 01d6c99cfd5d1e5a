"""Stable Audio 3 rotates half the head. Its memory tokens come first.

Its differential attention has two q and two k. Each pair takes the same step.
"""

from ropecore import Attention, Config, Names, RopeLayout, axial_spec, hookimpl, with_attention

from .stable_audio import axial_input_positions

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "StableAudio3DiTModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("embed_dim", default=1536) // config.integer("num_heads", default=24)
    spec = axial_spec(head_dim, [head_dim // 2], 10_000, pairing="half")
    return with_attention(config, RopeLayout.uniform(spec), Attention(norm="rms", eps_key=None))
