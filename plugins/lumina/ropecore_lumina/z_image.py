"""Z-Image: the image, then text at (1 + i, 0, 0). The model pads each to a multiple of 32.

The text's padding counts on, and the image starts on the next plane. The omni mode is refused.
"""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    hookimpl,
)

from .common import z_image_layout

NAMES = Names(__name__, "ZImageTransformer2DModel", verified="run")

_MULTIPLE = 32


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return z_image_layout(config, width=3840, heads=30)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid, *references = inputs.grids()
    if references:
        raise PromptError(
            "Z-Image takes one grid. Its omni mode, with references, also places several captions "
            "and SigLIP features, and is not served: pass the model's own ids to the layer."
        )
    text = inputs.integer("text_length")
    padding = -text % _MULTIPLE
    frames, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (1 + text + padding + frames, rows, columns))
    builder.run("padding", -grid.size % _MULTIPLE)
    builder.run("text", text, (1, 0, 0), step=(1, 0, 0))
    builder.run("padding", padding, (1 + text, 0, 0), step=(1, 0, 0))
    return builder.build()
