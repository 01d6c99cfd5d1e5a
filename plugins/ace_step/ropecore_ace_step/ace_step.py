"""ACE-Step rotates the whole head, in half pairs, on one axis that counts the tokens."""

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

NAMES = Names(__name__, "AceStepTransformer1DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("head_dim", default=128)
    base = config.number("rope_theta", default=1_000_000)
    spec = axial_spec(head_dim, [head_dim], base, pairing="half")
    return with_attention(config, RopeLayout.uniform(spec), Attention(norm="rms"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run("audio", inputs.integer("audio_length"), step=1)
    return builder.build()
