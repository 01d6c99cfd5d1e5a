"""Ideogram 4.6: as Ideogram 4, with reference images between the text and the target.

Each reference starts on every axis one step past the longer side of the one before. Batches are
padded on the left: `text_length` counts this sample's padding and text, without its references.
"""

from ropecore import AxialBuilder, AxialInputs, Names, Positions, hookimpl

from .ideogram4 import IMAGE_ORIGIN, rope_config

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "Ideogram46Transformer2DModel", verified="run")


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    width = inputs.integer("text_length")
    cursor = inputs.integer("unpadded_text_length", width, maximum=width)
    target, *references = inputs.images()
    builder = AxialBuilder(inputs, axes=3)
    builder.run("padding", width - cursor)
    builder.run("text", cursor, step=1)
    for grid in references:
        builder.grid(grid, [cursor + index for index in grid.indices()])
        cursor += max(grid.rows, grid.columns) + 1
    builder.grid(target, [IMAGE_ORIGIN + index for index in target.indices()])
    return builder.build()
