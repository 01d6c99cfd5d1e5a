"""EasyAnimate 5.1: as CogVideoX, but the base size is 60 x 90 whatever the config says."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl, with_streams

from .common import STEP, base_size, layout, text_then_video

NAMES = Names(__name__, "EasyAnimateTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("time_position_encoding_type")  # The model rotates without reading it.
    _base(config)
    return with_streams(config, layout(config), STEP)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    return text_then_video(inputs, _base(config))


def _base(config: Config) -> tuple[int, int]:
    return base_size(config, 60, 90, config.integer("patch_size"))
