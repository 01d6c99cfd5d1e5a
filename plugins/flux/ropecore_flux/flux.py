"""FLUX.1: text at 0, the image at (0, row, column), and Kontext's references on plane 1."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, text_then_images

NAMES = Names(__name__, "FluxTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, 10_000)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=None, last_plane=1)
