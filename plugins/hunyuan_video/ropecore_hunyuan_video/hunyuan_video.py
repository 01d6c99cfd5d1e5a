"""HunyuanVideo and its 1.5. Motif-Video rotates just as they do.

`text_length` counts all that follows the video: 1.5's two prompts and its image embedding.
"""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, three_dims, video_then_text

NAMES = Names(
    __name__,
    "HunyuanVideoTransformer3DModel",
    "HunyuanVideo15Transformer3DModel",
    "MotifVideoTransformer3DModel",
    verified="run",
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return layout(config, three_dims(config), config.get("qk_norm", "rms_norm"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return video_then_text(inputs)
