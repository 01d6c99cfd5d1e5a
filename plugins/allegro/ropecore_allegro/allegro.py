"""Allegro: (frame, row, column), each over its interpolation scale, with half pairs in thirds."""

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

NAMES = Names(__name__, "AllegroTransformer3DModel", verified="run")

_SCALES = {"interpolation_scale_t": 2.2, "interpolation_scale_h": 2.0, "interpolation_scale_w": 2.0}


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _scales(config)
    head_dim = config.integer("attention_head_dim", default=96)
    spec = axial_spec(head_dim, [head_dim // 3] * 3, 10_000, pairing="half", partial=False)
    return with_attention(config, RopeLayout.uniform(spec.replace(blocks=3)), Attention())


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.grid()
    frames, *sides = grid.indices()
    axes = zip((inputs.integer("start_frame", 0) + frames, *sides), _scales(config), strict=True)
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, [index / scale for index, scale in axes])
    return builder.build()


def _scales(config: Config) -> list[float]:
    for key in _SCALES:
        if key in config and config[key] is None:
            raise config.error(key, "is null, with which the pipeline cannot run. Give a number.")
    return [config.number(key, default=default) for key, default in _SCALES.items()]
