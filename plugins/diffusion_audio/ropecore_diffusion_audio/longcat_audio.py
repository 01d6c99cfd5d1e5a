"""LongCat-AudioDiT rotates the whole head, and in cross-attention the text's keys too."""

from ropecore import AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import count, layout

NAMES = Names(__name__, "LongCatAudioDiTTransformer", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("dit_dim", default=1536) // config.integer("dit_heads", default=24)
    return layout(head_dim, head_dim, 100_000)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """Give `audio_length` or `text_length`: each counts from 0."""
    return count(inputs, "audio" if inputs.integer("text_length", None) is None else "text")
