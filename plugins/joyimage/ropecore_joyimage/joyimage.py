"""JoyImage Edit: one grid, then text, which rotates only if `rope_type` is "mrope"."""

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

NAMES = Names(__name__, "JoyImageEditTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_attention_heads", default=24)
    head_dim = config.integer("hidden_size", default=3072) // heads
    dims: tuple[int, ...] = (head_dim // 3,) * 3
    if config.get("rope_dim_list", ()) is not None:  # A null means equal thirds.
        dims = config.integers("rope_dim_list", default=(16, 56, 56), count=3)
    _rotates_text(config)
    base = config.number("theta", default=256)
    rotation = RopeLayout.uniform(
        axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    )
    return with_streams(config, rotation, Attention(norm="rms", eps_key=None))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.grid()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, grid.indices())
    start, step = (max(grid), 1) if _rotates_text(config) else (0, 0)
    builder.run("text", inputs.integer("text_length"), start, step)
    return builder.build()


def _rotates_text(config: Config) -> bool:
    return config.string("rope_type", default="rope") == "mrope"
