"""Qwen-Image: image k is centred on plane k, and text, which comes first, starts past them all."""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    hookimpl,
    with_streams,
)

from . import common

NAMES = Names(__name__, "QwenImageTransformer2DModel", "QwenImageControlNetModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _is_layered(config)
    return with_streams(config, common.layout(config), common.STEP)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grids = inputs.grids()
    planes = list(range(len(grids)))
    start = max(map(common.reach, grids))
    if _is_layered(config):
        if grids[-1].frames != 1:
            raise PromptError(
                f"The last grid, {list(grids[-1])}, is the image to be split into layers, so it "
                "must have one frame."
            )
        start, planes[-1] = max(start, planes[-1]), -1
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", inputs.integer("text_length"), start, step=1)
    for grid, plane in zip(grids, planes, strict=True):
        common.add_centred(builder, grid, plane)
    return builder.build()


def _is_layered(config: Config) -> bool:
    return config.flag("use_layer3d_rope", default=False)
