"""HunyuanDiT and its ControlNet: (column, row), fitted into the square of a 512-pixel image.

Its cross-attention rotates q in the same way, and leaves the text's keys alone.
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

NAMES = Names(__name__, "HunyuanDiT2DModel", "HunyuanDiT2DControlNetModel", verified="run")

_BASE_LATENTS = 64


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _side(config)
    head_dim = config.integer("attention_head_dim", default=88)
    spec = axial_spec(head_dim, [head_dim // 2] * 2, 10_000, pairing="adjacent", partial=False)
    step = Attention(norm="layer", bias=True, eps_key=None)
    return with_attention(config, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid, side = inputs.image(), _side(config)
    coordinates = []
    for index, count in zip(grid.indices()[1:], grid[1:], strict=True):
        fitted = round(side / max(grid) * count)
        start = round((side - fitted) / 2)
        # The pipeline shrinks the far edge by (count - 1) / count, margin included.
        last = (start + fitted) * (count - 1) / count
        coordinates.append(start + index * (last - start) / max(count - 1, 1))
    builder = AxialBuilder(inputs, axes=2)
    builder.grid(grid, coordinates[::-1])
    return builder.build()


def _side(config: Config) -> int:
    return _BASE_LATENTS // config.integer("patch_size", maximum=_BASE_LATENTS)
