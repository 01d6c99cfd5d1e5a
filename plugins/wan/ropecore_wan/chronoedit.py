"""ChronoEdit: as Wan, but a clip of exactly two frames is the two ends of a longer one."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, patch_size

NAMES = Names(__name__, "ChronoEditTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=128)
    if head_dim // 3 % 2:
        raise config.error(
            "attention_head_dim",
            f"is {head_dim}. The model cuts its tables into thirds of {head_dim // 3} channels, "
            "inside a pair, and what it then computes is no rotation.",
        )
    _gap(config)
    return layout(config)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid, first = inputs.grid(), inputs.integer("start_frame", 0)
    frames, rows, columns = grid.indices()
    is_edit = first + grid.frames == 2 and patch_size(config, "patch_size", (1, 2, 2))[0] == 1
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, ((first + frames) * (_gap(config) if is_edit else 1), rows, columns))
    return builder.build()


def _gap(config: Config) -> int:
    return config.integer("rope_temporal_skip_len", default=8) - 1
