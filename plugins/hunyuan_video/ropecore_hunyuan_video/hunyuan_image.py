"""HunyuanImage 2.1: (row, column), then text. Its refiner has HunyuanVideo's three axes."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout

NAMES = Names(__name__, "HunyuanImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, _dims(config), config.get("qk_norm", "rms_norm"))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    axes = len(_dims(config))
    grid = inputs.image() if axes == 2 else inputs.grid()
    builder = AxialBuilder(inputs, axes)
    builder.grid(grid, grid.indices()[-axes:])
    builder.run("text", inputs.integer("text_length"))
    return builder.build()


def _dims(config: Config) -> tuple[int, ...]:
    dims = config.integers("rope_axes_dim", default=(64, 64))
    if len(dims) not in (2, 3):
        raise config.error("rope_axes_dim", f"has {len(dims)} entries; it needs 2 or 3.")
    return dims
