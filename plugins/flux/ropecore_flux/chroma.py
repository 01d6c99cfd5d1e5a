"""Chroma: FLUX.1's rotation, with no references."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl, with_streams

from .common import STEP, layout, text_then_images

NAMES = Names(__name__, "ChromaTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return with_streams(config, layout(config, 10_000), STEP)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=1, last_plane=0)
