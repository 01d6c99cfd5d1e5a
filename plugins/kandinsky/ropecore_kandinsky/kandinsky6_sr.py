"""Kandinsky 6's super-resolution model: video alone, in the tiles of its sparse attention."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import add_scaled, config_scale, layout, video_spec

NAMES = Names(__name__, "Kandinsky6SRTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config_scale(config)
    return layout(config, video=video_spec(config, (16, 24, 24)))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=3)
    first = inputs.integer("start_frame", 0)
    add_scaled(builder, inputs.grid(), config_scale(config), first, tiled=True)
    return builder.build()
