"""PAN2: as HunyuanVideo, with frames closer together."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import layout, three_dims, video_then_text

NAMES = Names(__name__, "PAN2Transformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _time_scale(config)
    return layout(config, three_dims(config), "rms_norm")


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    return video_then_text(inputs, _time_scale(config))


def _time_scale(config: Config) -> float:
    return config.number("rope_temporal_scale", default=16 / 24)
