"""Lumina-Next: rows and columns take turns among the pairs, and shrink as the image grows.

By default the pipeline divides positions by the image's size over the trained one. Past a lowered
`scaling_watershed` it multiplies the base instead: give `linear_factor=1`, and replace the spec's
frequencies for those steps.
"""

import math

from ropecore import (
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

NAMES = Names(__name__, "LuminaNextDiT2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_attention_heads", default=32)
    head_dim = config.integer("hidden_size", default=2304) // heads
    config.ignore("scaling_factor")  # The pipeline computes its own.
    runs = axial_spec(head_dim, [head_dim // 2] * 2, 10_000, pairing="adjacent", partial=False)
    pairs = range(head_dim // 2)
    inv_freq = [runs.inv_freq[pair // 2] for pair in pairs]
    rotation = RopeLayout.uniform(
        runs.replace(inv_freq=inv_freq, axes=[pair % 2 for pair in pairs])
    )
    return with_attention(
        config,
        rotation,
        "its softmax scale follows the image's size, by the pipeline's proportional attention.",
    )


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.image()
    trained = config.integer("sample_size", default=128) / config.integer("patch_size", default=2)
    factor = inputs.number("linear_factor", math.sqrt(grid.size) / trained)
    _, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=2)
    builder.grid(grid, (rows / factor, columns / factor))
    return builder.build()
