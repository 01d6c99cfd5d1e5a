"""MiniMax Music 3 rotates the first `rotary_dim` channels. The timestep's token comes first."""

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

NAMES = Names(__name__, "MiniMaxMusic3Transformer1DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=64)
    spec = axial_spec(head_dim, [config.integer("rotary_dim", default=32)], 10_000, pairing="half")
    return with_attention(config, RopeLayout.uniform(spec), Attention())


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """`audio_length` counts all tokens, with those that the model puts before the sound."""
    builder = AxialBuilder(inputs, axes=1)
    builder.run("audio", inputs.integer("audio_length"), step=1)
    return builder.build()
