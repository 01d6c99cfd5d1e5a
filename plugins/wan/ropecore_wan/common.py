"""What the models of this lineage share."""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Positions,
    RopeLayout,
    RotarySpec,
    axial_spec,
    hookimpl,
)


def dims(head_dim: int) -> tuple[int, int, int]:
    """Rows and columns each get a third of the pairs, rounded down. Time gets the rest."""
    side = 2 * (head_dim // 6)
    return head_dim - 2 * side, side, side


def spec(head_dim: int) -> RotarySpec:
    return axial_spec(head_dim, dims(head_dim), 10_000, pairing="adjacent")


def layout(config: Config, default_head_dim: int = 128) -> RopeLayout:
    config.ignore("rope_max_seq_len")  # the length of the model's table
    return RopeLayout.uniform(spec(config.integer("attention_head_dim", default=default_head_dim)))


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
