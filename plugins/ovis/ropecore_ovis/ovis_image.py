"""Ovis-Image: text runs down the diagonal, (0, i, i), and the image is at (0, row, column)."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    axial_spec,
    hookimpl,
    with_streams,
)

NAMES = Names(__name__, "OvisImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    dims = config.integers("axes_dims_rope", default=(16, 56, 56), count=3)
    head_dim = config.integer("attention_head_dim", default=128)
    spec = axial_spec(head_dim, dims, 10_000, pairing="adjacent", partial=False)
    return with_streams(config, RopeLayout.uniform(spec), Attention(norm="rms", eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"), step=(0, 1, 1))
    grid = inputs.image()
    builder.grid(grid, grid.indices())
    return builder.build()
