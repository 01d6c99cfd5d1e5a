"""ACE-Step rotates the whole head."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "AceStepTransformer1DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("head_dim", default=128)
    return layout(head_dim, head_dim, config.number("rope_theta", default=1_000_000))
