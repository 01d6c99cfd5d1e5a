"""Cosmos Predict and Transfer: half pairs, and a base for each axis, raised as NTK scaling does.

Give `fps` if your pipeline gives it to the model, which then places frames as if at 24 a second.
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

NAMES = Names(__name__, "CosmosTransformer3DModel", "CosmosControlNetModel", verified="run")

_BASE_FPS = 24


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=128, minimum=12)
    side = head_dim // 6 * 2
    dims = (head_dim - 2 * side, side, side)
    scales = config.numbers("rope_scale", default=(2.0, 1.0, 1.0))
    if len(scales) != 3 or max(scales) > 1e100:
        raise config.error("rope_scale", "must be 3 factors: for frames, rows and columns.")
    bases = [10_000 * scale ** (dim / (dim - 2)) for scale, dim in zip(scales, dims, strict=True)]
    rotation = RopeLayout.uniform(axial_spec(head_dim, dims, bases, pairing="half"))
    return with_attention(config, rotation, Attention(norm="rms", eps=1e-05, eps_key=None))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid = inputs.grid()
    frames, rows, columns = grid.indices()
    frames = inputs.integer("start_frame", 0) + frames
    if fps := inputs.number("fps", None):
        frames = frames / fps * _BASE_FPS
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (frames, rows, columns))
    return builder.build()
