"""Wan Animate 2: the target as in Wan, then the reference video's keys, shifted and strided."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import normalised

NAMES = Names(__name__, "WanAnimate2Transformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    width, heads = config.integer("dim", default=5120), config.integer("num_heads", default=40)
    return normalised(config, heads, width // heads)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    target, *references = inputs.grids(at_most=2)
    builder = AxialBuilder(inputs, axes=3)
    frames, rows, columns = target.indices()
    builder.grid(target, (inputs.integer("start_frame", 0) + frames, rows, columns))
    for grid in references:
        stated = (
            config.integer(f"refer_offset_{axis}", default=default, minimum=-(2**31))
            for axis, default in (("t", 1), ("h", 0), ("w", -1))
        )
        # A negative offset stands for the reference's own size.
        t, h, w = (size if own < 0 else own for own, size in zip(stated, grid, strict=True))
        frames, rows, columns = grid.indices()
        stride = config.integer("refer_stride", default=1)
        builder.grid(grid, (t + stride * frames, h + rows, w + columns))
    return builder.build()
