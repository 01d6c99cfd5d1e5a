"""CogView4: text at 0, then (row, column) in half pairs, spread over `rope_axes_dim` positions."""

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

NAMES = Names(__name__, "CogView4Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _spans(config)
    head_dim = config.integer("attention_head_dim", default=40)
    spec = axial_spec(head_dim, [head_dim // 2] * 2, 10_000, pairing="half", partial=False)
    step = Attention(norm="layer", eps=1e-5, eps_key=None, weights=None)
    return with_attention(config, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.image()
    sides = zip(grid.indices()[1:], _spans(config), grid[1:], strict=True)
    builder = AxialBuilder(inputs, axes=2)
    builder.run("text", inputs.integer("text_length"))
    builder.grid(grid, [index * span // count for index, span, count in sides])
    return builder.build()


def _spans(config: Config) -> tuple[int, ...]:
    return config.integers("rope_axes_dim", default=(256, 256), minimum=1, maximum=2**24, count=2)
