"""What these models share."""

from ropecore import AxialBuilder, AxialInputs, Positions, RopeLayout, axial_spec, hookimpl


def layout(head_dim: int, rotary_dim: int, base: float) -> RopeLayout:
    return RopeLayout.uniform(axial_spec(head_dim, [rotary_dim], base, pairing="half"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    """`audio_length` counts all tokens, with any that the model puts before the sound."""
    return count(inputs, "audio")


def count(inputs: AxialInputs, modality: str) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run(modality, inputs.integer(f"{modality}_length"), step=1)
    return builder.build()
