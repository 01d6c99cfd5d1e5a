"""Kandinsky 5, with the specs "video" and "text".

Positions are divided by `scale_factor`, by default the video pipelines' choice for this size.
The image pipelines use (1, 1, 1), and no config key tells their models apart: give that input.
Without it, one frame as large as their images warns.
"""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import add_scaled, input_scale, line, line_spec, three, video_spec

NAMES = Names(__name__, "Kandinsky5Transformer3DModel", verified="run")

_PIXELS_PER_LATENT = 8
# The image pipelines round every request to one of seven sizes, of which this is the shortest side.
_IMAGE_SIDE = 640


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    video = video_spec(config, (16, 24, 24))
    return RopeLayout({"video": video, "text": line_spec(video.head_dim)})


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    if layer == "text":
        return line(inputs, "text")
    grid = inputs.grid()
    patch = three(config, "patch_size", config.integers("patch_size", default=(1, 2, 2), minimum=1))
    sides = [grid[axis] * patch[axis] * _PIXELS_PER_LATENT for axis in (1, 2)]
    of_video = (1, 2, 2) if all(480 <= side <= 854 for side in sides) else (1, 3.16, 3.16)
    scale = input_scale(inputs, of_video)
    if grid[0] == 1 and min(sides) >= _IMAGE_SIDE and inputs.array("scale_factor", None) is None:
        config.refuse(
            "scale_factor",
            f"is not among the inputs, so a video model's, {of_video}, would be used for this one "
            "frame. An image model needs scale_factor=(1, 1, 1). Pass the one that is meant.",
        )
    tiled = config.string("attention_type", default="regular") == "nabla"
    builder = AxialBuilder(inputs, axes=3)
    add_scaled(builder, grid, scale, inputs.integer("start_frame", 0), tiled=tiled)
    return builder.build()
