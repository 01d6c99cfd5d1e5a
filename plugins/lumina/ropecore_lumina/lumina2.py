"""Lumina 2: text at (i, 0, 0), then the image on the plane where the text ends.

The model drops a sample's masked text. So in a batch, each sample gives its own
`unpadded_text_length`, and `padded_length` is the longest sample's, with its image.
"""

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

NAMES = Names(__name__, "Lumina2Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_attention_heads", default=24)
    head_dim = config.integer("hidden_size", default=2304) // heads
    config.ignore("scaling_factor")  # The model does not read it.
    dims = config.integers("axes_dim_rope", default=(32, 32, 32), count=3)
    rotation = RopeLayout.uniform(
        axial_spec(head_dim, dims, 10_000, pairing="adjacent", partial=False)
    )
    return with_attention(config, rotation, Attention(norm="rms", eps=1e-05, eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    width = inputs.integer("text_length")
    text = inputs.integer("unpadded_text_length", width, maximum=width)
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", text, step=(1, 0, 0))
    builder.grid(grid, (text, *grid.indices()[1:]))
    builder.pad_to(inputs.integer("padded_length", None))
    return builder.build()
