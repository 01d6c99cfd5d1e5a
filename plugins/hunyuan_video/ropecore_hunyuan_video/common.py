"""What the models of this lineage share."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Positions,
    RopeLayout,
    axial_spec,
    with_streams,
)

_STEPS = {
    "rms_norm": Attention(norm="rms", eps_key=None),
    "layer_norm": Attention(norm="layer", bias=True, eps_key=None),
    "None": Attention(),
}


def layout(config: Config, dims: tuple[int, ...], kind: object) -> RopeLayout:
    """`kind` is the model's `qk_norm`."""
    head_dim = config.integer("attention_head_dim", default=128)
    base = config.number("rope_theta", default=256)
    spec = axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    step = _STEPS.get(str(kind), f"its qk_norm is none of {', '.join(_STEPS)}.")
    return with_streams(config, RopeLayout.uniform(spec), step)


def three_dims(config: Config) -> tuple[int, ...]:
    return config.integers("rope_axes_dim", default=(16, 56, 56), count=3)


def video_then_text(inputs: AxialInputs, time_scale: float = 1) -> Positions:
    """(frame, row, column), then text, which does not rotate."""
    grid = inputs.grid()
    frames, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, ((inputs.integer("start_frame", 0) + frames) * time_scale, rows, columns))
    builder.run("text", inputs.integer("text_length"))
    return builder.build()
