"""FLUX.2: text counts along a fourth axis, and reference k lies on plane 10k."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    hookimpl,
    with_streams,
)

from .common import layout

NAMES = Names(__name__, "Flux2Transformer2DModel", verified="run")

_PLANES_APART = 10


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    rotation = layout(config, config.number("rope_theta", default=2000), (32, 32, 32, 32))
    return with_streams(config, rotation, Attention(norm="rms", eps_key="eps"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=4)
    builder.run("text", inputs.integer("text_length"), step=(0, 0, 0, 1))
    for index, grid in enumerate(inputs.images()):
        _, rows, columns = grid.indices()
        builder.grid(grid, (_PLANES_APART * index, rows, columns, 0))
    return builder.build()
