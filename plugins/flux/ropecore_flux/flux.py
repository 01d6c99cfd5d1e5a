"""FLUX.1: text at 0, the image at (0, row, column), and Kontext's references on plane 1.

A union ControlNet puts a token for its mode before the text: count it in `text_length`.
"""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl, with_streams

from .common import STEP, layout, text_then_images

NAMES = Names(__name__, "FluxTransformer2DModel", "FluxControlNetModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return with_streams(config, layout(config, 10_000), STEP)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=None, last_plane=1)
