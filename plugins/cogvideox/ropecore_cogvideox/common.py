"""What the models of this lineage share."""

from ropecore import Attention, AxialBuilder, AxialInputs, Config, Positions, RopeLayout, axial_spec

STEP = Attention(norm="layer", bias=True, eps_key=None)


def layout(config: Config) -> RopeLayout:
    """A quarter of the head for time, and three eighths each for rows and columns."""
    head_dim = config.integer("attention_head_dim", default=64)
    dims = (head_dim // 4, head_dim // 8 * 3, head_dim // 8 * 3)
    return RopeLayout.uniform(axial_spec(head_dim, dims, 10_000, pairing="adjacent", partial=False))


def text_then_video(inputs: AxialInputs, base: tuple[int, int] | None) -> Positions:
    """Text at 0, then the video, fitted into `base` rows and columns if that is given."""
    grid = inputs.grid()
    frames, rows, columns = grid.indices()
    if base:
        height, width = base
        if grid.rows / grid.columns > height / width:
            fitted = height, round(height / grid.rows * grid.columns)
        else:
            fitted = round(width / grid.columns * grid.rows), width
        rows = rows * _step(height, fitted[0], grid.rows) + _margin(height, fitted[0])
        columns = columns * _step(width, fitted[1], grid.columns) + _margin(width, fitted[1])
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"))
    builder.grid(grid, (inputs.integer("start_frame", 0) + frames, rows, columns))
    return builder.build()


def base_size(config: Config, height: int, width: int, patch: int) -> tuple[int, int]:
    if patch > min(height, width):
        raise config.error("patch_size", f"is {patch}, more than the base size {height} x {width}.")
    return height // patch, width // patch


def _margin(whole: int, fitted: int) -> int:
    return round((whole - fitted) / 2)


def _step(whole: int, fitted: int, count: int) -> float:
    # The model shrinks the far edge by (count - 1) / count, margin included.
    start = _margin(whole, fitted)
    return ((start + fitted) * (count - 1) / count - start) / max(count - 1, 1)
