"""LongCat-Image: text runs down the diagonal, and images start where it ends, on planes 1 and 2."""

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

NAMES = Names(__name__, "LongCatImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    dims = config.integers("axes_dims_rope", default=(16, 56, 56), count=3)
    head_dim = config.integer("attention_head_dim", default=128)
    spec = axial_spec(head_dim, dims, 10_000, pairing="adjacent", partial=False)
    return with_streams(config, RopeLayout.uniform(spec), Attention(norm="rms", eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    text = inputs.integer("text_length")
    builder.run("text", text, step=(0, 1, 1))
    for plane, grid in enumerate(inputs.images(at_most=2), start=1):
        _, rows, columns = grid.indices()
        builder.grid(grid, (plane, text + rows, text + columns))
    return builder.build()
