"""Krea 2: FLUX.1's positions, with other widths and a base of 1,000."""

from ropecore import (
    Attention,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    hookimpl,
    with_attention,
)

from .common import layout, text_then_images

NAMES = Names(__name__, "Krea2Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    rotation = layout(config, config.number("rope_theta", default=1000), (32, 48, 48))
    return with_attention(
        config, rotation, Attention(norm="rms", eps=1e-05, eps_key="norm_eps", weight_offset=1.0)
    )


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=1, last_plane=0)
