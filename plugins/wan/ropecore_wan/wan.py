"""Wan 2.1 and 2.2, with VACE and Animate. AnyFlow rotates just as they do."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .common import axial_input_positions, layout

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(
    __name__,
    "WanTransformer3DModel",
    "WanVACETransformer3DModel",
    "WanAnimateTransformer3DModel",
    "AnyFlowTransformer3DModel",
    verified="run",
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config)
