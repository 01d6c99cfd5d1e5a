"""GLM-Image."""

import numpy as np
from numpy.typing import NDArray

from ropecore import (
    Config,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    RopeLayout,
    chunked_axes,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
)

from .images import Image, read_images


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Time, height and width each take one run of the half-split pairs."""
    text = text_config(config).with_defaults(
        hidden_size=4096,
        num_attention_heads=32,
        num_hidden_layers=40,
        max_position_embeddings=131072,
        rope_theta=1e4,
        mrope_section=[8, 12, 12],
    )
    return RopeLayout.uniform(rotary_spec(text, axes=chunked_axes), layer_count(text))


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
