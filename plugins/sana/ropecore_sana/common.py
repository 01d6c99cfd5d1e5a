"""What these models share."""

from ropecore import AxialBuilder, AxialInputs, Positions, RotarySpec, axial_spec, hookimpl


def dims(head_dim: int) -> tuple[int, int, int]:
    """Rows and columns each get a third of the pairs, rounded down. Time gets the rest."""
    side = 2 * (head_dim // 6)
    return head_dim - 2 * side, side, side


def spec(head_dim: int) -> RotarySpec:
    return axial_spec(head_dim, dims(head_dim), 10_000, pairing="adjacent")


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid = inputs.grid()
    frames, *sides = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (inputs.integer("start_frame", 0) + frames, *sides))
    return builder.build()
