"""Bria: FLUX.1's positions, with a base of its own and no references."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, text_then_images

NAMES = Names(__name__, "BriaTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("time_theta")  # the timestep embedding's
    return layout(config, config.number("rope_theta", default=10_000))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=1, last_plane=0)
