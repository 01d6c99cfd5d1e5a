"""What the models of this lineage share."""

from ropecore import Attention, AxialBuilder, AxialInputs, Config, Positions, RopeLayout, axial_spec

STEP = Attention(norm="rms", eps_key=None)


def layout(config: Config, base: float, dims: tuple[int, ...] = (16, 56, 56)) -> RopeLayout:
    """Adjacent pairs, with a run of channels for each axis. `dims` is the model's default."""
    stated = config.integers("axes_dims_rope", default=dims, count=len(dims))
    head_dim = config.integer("attention_head_dim", default=128)
    return RopeLayout.uniform(axial_spec(head_dim, stated, base, pairing="adjacent", partial=False))


def text_then_images(inputs: AxialInputs, at_most: int | None, last_plane: int | None) -> Positions:
    """Text at 0, then image k at (k, row, column). Images past `last_plane` share that plane."""
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"))
    for index, grid in enumerate(inputs.images(at_most=at_most)):
        _, rows, columns = grid.indices()
        plane = index if last_plane is None else min(index, last_plane)
        builder.grid(grid, (plane, rows, columns))
    return builder.build()
