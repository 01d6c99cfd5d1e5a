"""GLM-Image."""

import numpy as np
from numpy.typing import NDArray

from ropecore import (
    Attention,
    Config,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    TextModel,
    chunked_axes,
    hookimpl,
)
from ropecore import LayerPattern as LayerPattern
from ropecore import Pairing as Pairing
from ropecore import RopeLayout as RopeLayout
from ropecore import layer_count as layer_count
from ropecore import rotary_spec as rotary_spec
from ropecore import text_config as text_config

from .images import Image, read_images

TEXT = TextModel(
    hidden_size=4096,
    heads=32,
    layers=40,
    max_position=131072,
    fraction=1.0,
    axes=chunked_axes,
    sections=[8, 12, 12],
    attention=Attention(),
)
rope_config = TEXT.rope_config


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each image is a grid counted from the cursor, whether or not it has been generated yet."""
    builder = PositionBuilder(prompt)
    sources, targets, first_generated = read_images(config, prompt)
    for start, image in sources:
        builder.grid("image", start, 1, image.height, image.width)
    if not targets:
        return builder.build()

    columns, next_position = _in_turn(targets, builder.text_until(first_generated))
    # A prompt that is prefilled again already holds some of the generated tokens.
    present = len(prompt) - first_generated
    builder.place("image", first_generated, columns[:, :present], next_position)
    return builder.build(future=columns[:, present:])


def _in_turn(images: list[Image], cursor: int) -> tuple[NDArray[np.int64], int]:
    blocks = []
    for image in images:
        blocks.append(np.indices((1, image.height, image.width), np.int64).reshape(3, -1) + cursor)
        cursor += max(image.height, image.width)
    return np.concatenate(blocks, axis=1), cursor


NAMES = Names(
    __name__,
    "glm_image glm_image_text GlmImageModel GlmImageTextModel",
    "GlmImageForConditionalGeneration",
    verified="run",
)
