"""JoyImage Edit Plus: each image takes the next frames, and text follows, unrotated.

`padded_length` is the number of image tokens in a batch's longest sample.
"""

from ropecore import AxialBuilder, AxialInputs, Names, Positions, hookimpl

from .joyimage import rope_config

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "JoyImageEditPlusTransformer3DModel", verified="run")


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    first = 0
    for grid in inputs.grids():
        frames, rows, columns = grid.indices()
        builder.grid(grid, (first + frames, rows, columns))
        first += grid.frames
    builder.pad_to(inputs.integer("padded_length", None))
    builder.run("text", inputs.integer("text_length"))
    return builder.build()
