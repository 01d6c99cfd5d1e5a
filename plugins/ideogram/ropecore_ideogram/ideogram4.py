"""Ideogram 4: interleaved M-RoPE, with text at (i, i, i) and the image far from it.

Batches are padded on the left, so each sample gives its own `unpadded_text_length`.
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
    interleaved_axes,
    with_attention,
)

NAMES = Names(__name__, "Ideogram4Transformer2DModel", verified="run")

IMAGE_ORIGIN = 65_536


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=256)
    base = config.number("rope_theta", default=5_000_000)
    spec = axial_spec(head_dim, [head_dim], base, pairing="half")
    sections = config.integers("mrope_section", default=(24, 20, 20), maximum=head_dim, count=3)
    # Time takes every pair that rows and columns leave, whatever its own section says.
    axes = interleaved_axes((head_dim, *sections[1:]))[: head_dim // 2]
    rotation = RopeLayout.uniform(spec.replace(axes=axes, num_axes=3))
    return with_attention(config, rotation, Attention(norm="rms", eps=1e-05, eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    width = inputs.integer("text_length")
    text = inputs.integer("unpadded_text_length", width, maximum=width)
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=3)
    builder.run("padding", width - text)
    builder.run("text", text, step=1)
    builder.grid(grid, [IMAGE_ORIGIN + index for index in grid.indices()])
    return builder.build()
