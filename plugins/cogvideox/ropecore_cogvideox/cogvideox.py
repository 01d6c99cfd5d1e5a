"""CogVideoX and ConsisID. 1.5, which patches time, counts rows and columns without fitting them.

The 2B models add sinusoids to their input, and do not rotate.
"""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl, with_attention

from .common import STEP, base_size, layout, text_then_video

NAMES = Names(__name__, "CogVideoXTransformer3DModel", "ConsisIDTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if not config.flag("use_rotary_positional_embeddings", default=False):
        head_dim = config.integer("attention_head_dim", default=64)
        sized = config.with_values(head_dim=head_dim)
        return with_attention(sized, RopeLayout({"default": None}), STEP)
    _base(config)
    return with_attention(config, layout(config), STEP)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    return text_then_video(inputs, _base(config))


def _base(config: Config) -> tuple[int, int] | None:
    if config.integer("patch_size_t", default=None):
        return None
    height = config.integer("sample_height", default=60)
    width = config.integer("sample_width", default=90)
    return base_size(config, height, width, config.integer("patch_size", default=2))
