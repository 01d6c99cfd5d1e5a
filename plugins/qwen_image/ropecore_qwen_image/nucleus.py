"""Nucleus-Image: as Qwen-Image, but text has keys only, and they follow the image's."""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    hookimpl,
    with_streams,
)

from .common import STEP, add_centred, layout, reach

NAMES = Names(__name__, "NucleusMoEImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return with_streams(config, layout(config), STEP)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    grids = inputs.grids()
    for plane, grid in enumerate(grids):
        add_centred(builder, grid, plane)
    # Only the last image decides where text starts, even if an earlier one is larger.
    builder.run("text", inputs.integer("text_length"), reach(grids[-1]), step=1)
    return builder.build()
