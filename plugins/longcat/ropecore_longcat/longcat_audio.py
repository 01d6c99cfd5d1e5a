"""LongCat-AudioDiT rotates the whole head, and in cross-attention the text's keys too."""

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

NAMES = Names(__name__, "LongCatAudioDiTTransformer", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("dit_heads", default=24)
    head_dim = config.integer("dit_dim", default=1536) // heads
    spec = axial_spec(head_dim, [head_dim], 100_000, pairing="half")
    sized = config.with_values(num_attention_heads=heads, num_key_value_heads=heads)
    step = Attention(norm="rms", eps_key="eps", switch=("qk_norm", True), across_heads=True)
    return with_attention(sized, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """Give `audio_length` or `text_length`: each counts from 0."""
    modality = "audio" if inputs.integer("text_length", None) is None else "text"
    builder = AxialBuilder(inputs, axes=1)
    builder.run(modality, inputs.integer(f"{modality}_length"), step=1)
    return builder.build()
