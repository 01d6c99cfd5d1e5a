"""PRX: text, which has keys only, at 0, then (row, column). Queries take the image's part."""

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

NAMES = Names(__name__, "PRXTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_heads", default=28)
    head_dim = config.integer("hidden_size", default=1792) // heads
    dims = config.integers("axes_dim", default=(32, 32), count=2)
    base = config.number("theta", default=10_000)
    rotation = RopeLayout.uniform(
        axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    )
    return with_streams(config, rotation, Attention(norm="rms", eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=2)
    builder.run("text", inputs.integer("text_length"))
    builder.grid(grid, grid.indices()[1:])
    return builder.build()
