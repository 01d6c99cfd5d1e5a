"""LongCat-Image: text runs down the diagonal, and images start where it ends, on planes 1 and 2."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout

NAMES = Names(__name__, "LongCatImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, 10_000)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    text = inputs.integer("text_length")
    builder.run("text", text, step=(0, 1, 1))
    for plane, grid in enumerate(inputs.images(at_most=2), start=1):
        _, rows, columns = grid.indices()
        builder.grid(grid, (plane, text + rows, text + columns))
    return builder.build()
