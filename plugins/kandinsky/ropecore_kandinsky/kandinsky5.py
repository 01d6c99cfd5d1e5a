"""Kandinsky 5, with the specs "video" and "text".

Positions are divided by `scale_factor`, which the video pipelines derive from the size. The image
pipelines use (1, 1, 1), and no config key tells their models apart, so one frame needs that input.
"""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    hookimpl,
)

from .common import add_scaled, input_scale, layout, line, line_spec, three, video_spec

NAMES = Names(__name__, "Kandinsky5Transformer3DModel", verified="run")

_PIXELS_PER_LATENT = 8


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    video = video_spec(config, (16, 24, 24))
    return layout(config, video=video, text=line_spec(video.head_dim))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    if layer == "text":
        return line(inputs, "text")
    grid = inputs.grid()
    patch = three(config, "patch_size", config.integers("patch_size", default=(1, 2, 2), minimum=1))
    sides = [grid[axis] * patch[axis] * _PIXELS_PER_LATENT for axis in (1, 2)]
    of_video = (1, 2, 2) if all(480 <= side <= 854 for side in sides) else (1, 3.16, 3.16)
    scale = input_scale(inputs, of_video)
    first = inputs.integer("start_frame", 0)
    if first + grid.frames == 1 and inputs.array("scale_factor", None) is None:
        raise PromptError(
            "One frame needs the input scale_factor, since no config key tells Kandinsky 5's "
            f"image models from its video models. An image model takes (1, 1, 1), and a video "
            f"model takes {of_video} at this size."
        )
    tiled = config.string("attention_type", default="regular") == "nabla"
    builder = AxialBuilder(inputs, axes=3)
    add_scaled(builder, grid, scale, first, tiled=tiled)
    return builder.build()
