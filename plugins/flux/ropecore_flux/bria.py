"""Bria and Bria FIBO: FLUX.1 with a base of its own, and FIBO Edit's reference k on plane k."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, text_then_images

NAMES = Names(__name__, "BriaTransformer2DModel", "BriaFiboTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("time_theta")  # the timestep embedding's
    return layout(config, config.number("rope_theta", default=10_000))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    edits = config.architecture == "BriaFiboTransformer2DModel"
    return text_then_images(inputs, at_most=None if edits else 1, last_plane=None)
