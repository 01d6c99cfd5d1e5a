"""What the models of this lineage share."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Positions,
    RopeLayout,
    RotarySpec,
    axial_spec,
    hookimpl,
    with_attention,
)

STEP = Attention(norm="rms", eps_key="eps", across_heads=True)


def spec(head_dim: int) -> RotarySpec:
    """Rows and columns each get a third of the pairs, rounded down. Time gets the rest."""
    side = 2 * (head_dim // 6)
    return axial_spec(head_dim, (head_dim - 2 * side, side, side), 10_000, pairing="adjacent")


def layout(config: Config, heads: int = 40) -> RopeLayout:
    """`heads` is the model's default."""
    config.ignore("rope_max_seq_len")  # the length of the model's table
    heads = config.integer("num_attention_heads", default=heads)
    return normalised(config, heads, config.integer("attention_head_dim", default=128))


def normalised(config: Config, heads: int, head_dim: int, step: Attention = STEP) -> RopeLayout:
    sized = config.with_values(num_attention_heads=heads, num_key_value_heads=heads)
    return with_attention(sized, RopeLayout.uniform(spec(head_dim)), step)


def patch_size(config: Config, key: str, default: tuple[int, ...]) -> tuple[int, ...]:
    sizes = config.integers(key, default=default, minimum=1)
    if len(sizes) != 3:
        raise config.error(key, f"has {len(sizes)} entries; it needs frames, rows and columns.")
    return sizes


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """(frame, row, column). Text is in the cross-attention, which does not rotate."""
    grid = inputs.grid()
    frames, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (inputs.integer("start_frame", 0) + frames, rows, columns))
    return builder.build()
