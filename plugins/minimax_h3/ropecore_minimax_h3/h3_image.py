"""MiniMax H3's image model: text, the references and then the target, each one tick later."""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, hookimpl

from .common import frame, rope_config

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "MiniMaxH3ImageTransformer2DModel", verified="run")


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    target, *references = inputs.images()
    text = inputs.integer("text_length")
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", text, step=(1, 0, 0))
    for time, grid in enumerate([*references, target], start=text):
        builder.grid(grid, (time, *frame(config, grid)))
    return builder.build()
