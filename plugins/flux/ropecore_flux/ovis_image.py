"""Ovis-Image: text runs down the diagonal, (0, i, i), and the image is at (0, row, column)."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout

NAMES = Names(__name__, "OvisImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, 10_000)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"), step=(0, 1, 1))
    grid = inputs.image()
    builder.grid(grid, grid.indices())
    return builder.build()
