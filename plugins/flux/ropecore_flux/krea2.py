"""Krea 2: FLUX.1's positions, with other widths and a base of 1,000."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, text_then_images

NAMES = Names(__name__, "Krea2Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, config.number("rope_theta", default=1000), (32, 48, 48))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=1, last_plane=0)
