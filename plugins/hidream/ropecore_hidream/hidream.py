"""HiDream-I1: the image at (0, row, column), padded unless it is square, then text at 0.

`text_length` counts the T5 prompt and both Llama layers that a block sees.
"""

import math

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

NAMES = Names(__name__, "HiDreamImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=128)
    dims = config.integers("axes_dims_rope")  # The class's default has two, and cannot run.
    if len(dims) != 3 or head_dim not in (sum(dims), 2 * sum(dims)):
        raise config.error(
            "axes_dims_rope",
            f"is {list(dims)}; it needs 3 entries that fill the head of {head_dim}, or half of it.",
        )
    layout = RopeLayout.uniform(axial_spec(head_dim, dims, 10_000, pairing="adjacent"))
    heads = config.integer("num_attention_heads", default=20)
    sized = config.with_values(num_attention_heads=heads, num_key_value_heads=heads)
    return with_streams(
        sized, layout, Attention(norm="rms", eps=1e-05, eps_key=None, across_heads=True)
    )


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, grid.indices())
    if grid.rows != grid.columns:
        latents = math.prod(config.integers("max_resolution", default=(128, 128), minimum=1))
        builder.pad_to(latents // config.integer("patch_size") ** 2)
    builder.run("text", inputs.integer("text_length"))
    return builder.build()
