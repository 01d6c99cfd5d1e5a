"""Qwen-Image 2.1: references stand inside the text, and the target follows it, on one cursor.

`reference_offsets` gives the number of text tokens before each reference.
"""

from itertools import pairwise

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    hookimpl,
    with_attention,
)

from .common import add_centred, layout

NAMES = Names(__name__, "QwenImage21Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return with_attention(config, layout(config), Attention(norm="rms", eps_key="eps"))


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    target, *references = inputs.images()
    text = inputs.integer("text_length")
    offsets = []
    if references:
        offsets = inputs.integers("reference_offsets", count=len(references), maximum=text)
    if offsets != sorted(offsets):
        raise PromptError("reference_offsets must not decrease: give the references in text order.")
    builder = AxialBuilder(inputs, axes=3)
    cursor = 0
    for grid, (start, stop) in zip(
        [*references, target], pairwise([0, *offsets, text]), strict=True
    ):
        builder.run("text", stop - start, cursor, step=1)
        cursor += stop - start
        add_centred(builder, grid, cursor)
        cursor += max(grid.rows, grid.columns)
    return builder.build()
