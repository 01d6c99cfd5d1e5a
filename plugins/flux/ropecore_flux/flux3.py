"""FLUX 3: text counts up a fourth axis and references down it. Patches are half a step apart."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    hookimpl,
    with_attention,
)

from .common import layout

NAMES = Names(__name__, "Flux3Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    rotation = layout(config, config.number("rope_theta", default=10_000), (32, 32, 32, 32))
    return with_attention(config, rotation, Attention(norm="rms", eps_key="eps"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=4)
    builder.run("text", inputs.integer("text_length"), step=(0, 0, 0, 1))
    scale = inputs.number("image_rope_scale", 0.5)  # a constant of the pipeline
    for index, grid in enumerate(inputs.images()):
        _, rows, columns = grid.indices()
        builder.grid(grid, (0, rows * scale, columns * scale, -index))
    return builder.build()
