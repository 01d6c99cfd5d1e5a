"""Kandinsky 6, with the specs "video", "audio", and "text" and "audio_text" for their prompts.

A second grid is the first frame of image-to-video, which follows the video at frame 0.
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

from .common import add_scaled, config_scale, layout, line, line_spec, video_spec

NAMES = Names(__name__, "Kandinsky6Transformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("ca_rope")  # whether cross-attention also uses "video" and "audio"
    config_scale(config)
    video = video_spec(config, (32, 48, 48))
    audio_text = line_spec(sum(config.integers("axes_dims_a", default=())) or video.head_dim)
    speed = config.number("audio_freqs_scaling", default=1.0)
    audio = audio_text.replace(inv_freq=[speed * each for each in audio_text.inv_freq])
    text = line_spec(video.head_dim)
    return layout(config, video=video, text=text, audio=audio, audio_text=audio_text)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    if layer != "video":
        return line(inputs, "audio" if layer == "audio" else "text")
    video, *conditions = inputs.grids(at_most=2)
    builder = AxialBuilder(inputs, axes=3)
    add_scaled(builder, video, config_scale(config), inputs.integer("start_frame", 0))
    for grid in conditions:
        if grid != video._replace(frames=1):
            raise PromptError(f"The second grid, {list(grid)}, must be one frame of the first.")
        add_scaled(builder, grid, config_scale(config), 0)
    return builder.build()
