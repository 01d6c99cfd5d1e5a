"""CogVideoX and ConsisID. 1.5, which patches time, counts rows and columns without fitting them.

The 2B models add sinusoids to their input, and do not rotate.
"""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import base_size, layout, text_then_video

NAMES = Names(__name__, "CogVideoXTransformer3DModel", "ConsisIDTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if not config.flag("use_rotary_positional_embeddings", default=False):
        return RopeLayout({"default": None})
    _base(config)
    return layout(config)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    return text_then_video(inputs, _base(config))


def _base(config: Config) -> tuple[int, int] | None:
    if config.integer("patch_size_t", default=None):
        return None
    height = config.integer("sample_height", default=60)
    width = config.integer("sample_width", default=90)
    return base_size(config, height, width, config.integer("patch_size", default=2))
