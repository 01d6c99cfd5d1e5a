"""Bria: FLUX.1's positions, with a base of its own and no references."""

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

NAMES = Names(__name__, "BriaTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("time_theta")  # the timestep embedding's
    base = config.number("rope_theta", default=10_000)
    dims = config.integers("axes_dims_rope", default=(16, 56, 56), count=3)
    head_dim = config.integer("attention_head_dim", default=128)
    spec = axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    return with_streams(config, RopeLayout.uniform(spec), Attention(norm="rms", eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=1)


def text_then_images(inputs: AxialInputs, at_most: int | None) -> Positions:
    """Text at 0, then image k at (k, row, column)."""
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"))
    for plane, grid in enumerate(inputs.images(at_most=at_most)):
        builder.grid(grid, (plane, *grid.indices()[1:]))
    return builder.build()
