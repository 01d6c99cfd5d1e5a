"""Stable Audio rotates half the head. The token for the duration comes first."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    axial_spec,
    hookimpl,
    with_attention,
)

NAMES = Names(__name__, "StableAudioDiTModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=64)
    spec = axial_spec(head_dim, [head_dim // 2], 10_000, pairing="half")
    return with_attention(config, RopeLayout.uniform(spec), Attention())


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """`audio_length` counts all tokens, with those that the model puts before the sound."""
    builder = AxialBuilder(inputs, axes=1)
    builder.run("audio", inputs.integer("audio_length"), step=1)
    return builder.build()
