"""What the models of this lineage share."""

from ropecore import AxialBuilder, AxialInputs, Config, Positions, RopeLayout, axial_spec


def layout(config: Config, dims: tuple[int, ...]) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=128)
    base = config.number("rope_theta", default=256)
    return RopeLayout.uniform(axial_spec(head_dim, dims, base, pairing="adjacent", partial=False))


def three_dims(config: Config, key: str = "rope_axes_dim") -> tuple[int, ...]:
    dims = config.integers(key, default=(16, 56, 56))
    if len(dims) != 3:
        raise config.error(key, f"has {len(dims)} entries; it needs 3.")
    return dims


def video_then_text(inputs: AxialInputs, time_scale: float = 1) -> Positions:
    """(frame, row, column), then text, which does not rotate."""
    grid = inputs.grid()
    frames, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, ((inputs.integer("start_frame", 0) + frames) * time_scale, rows, columns))
    builder.run("text", inputs.integer("text_length"))
    return builder.build()
