"""GLM-Image's decoder: text at 0, then (row, column) in half pairs."""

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
    with_attention,
)

NAMES = Names(__name__, "GlmImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=40)
    dims = [head_dim // 2] * 2
    rotation = RopeLayout.uniform(axial_spec(head_dim, dims, 10_000, pairing="half", partial=False))
    return with_attention(
        config, rotation, Attention(norm="layer", eps=1e-5, eps_key=None, weights=None)
    )


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=2)
    builder.run("text", inputs.integer("text_length"))
    builder.grid(grid, grid.indices()[1:])
    return builder.build()
