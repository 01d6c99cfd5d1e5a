"""Perceptron's Isaac, whose images count rows and columns from 0.

An image takes one step of time. Positions are those of vLLM's prefill. vLLM's delta follows the
largest row or column, and can contradict that prefill; ours never does.

Before a further image, vLLM also moves on past the last image's rows and columns, and so do we.
The text between two images can therefore sit later than it did before the second was added.
Perceptron's own code does not: there, every image takes one step.
"""

import numpy as np

from ropecore import (
    Attention,
    Config,
    GridRule,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    TextModel,
    grid_blocks,
    head_size,
    hookimpl,
    layer_count,
    with_attention,
)

NAMES = Names(__name__, "isaac IsaacForConditionalGeneration", verified="run")
QWEN3 = TextModel(head_dim=128, layers=32, max_position=32768, axes="config")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Time takes half of the pairs. The axes take turns if `mrope_interleaved` says so."""
    text = QWEN3.text(config)
    block = QWEN3.block(text)
    pairs = head_size(text) // 2
    if pairs % 4:
        raise text.error("head_dim", "must be a multiple of 8, to be shared 2:1:1 among the axes.")
    sections = (pairs // 2, pairs // 4, pairs // 4)
    if block.integers("mrope_section", default=None) not in (None, sections):
        block.refuse(
            "mrope_section", f"would be ignored: as in vLLM, {list(sections)} would be used."
        )
    spec = QWEN3.spec(text, block.with_values(mrope_section=sections))
    return with_attention(text, RopeLayout.uniform(spec, layer_count(text)), Attention(norm="rms"))


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    merge = config.section("vision_config").integer("pixel_shuffle_scale_factor", default=1)
    media = prompt.media({"image": config.integer("image_token_id", default=151655, minimum=0)})
    builder = PositionBuilder(prompt)
    extent = 0
    for _, start, frames, height, width in grid_blocks(
        prompt, media, {"image": GridRule("image_grid_thw", merge)}
    ):
        if frames != 1:
            raise PromptError(f"The image at token {start} has {frames} frames; Isaac takes one.")
        builder.cursor = max(builder.cursor, extent)
        time = builder.text_until(start)
        columns = np.indices((1, height, width)).reshape(3, -1)
        columns[0] = time
        builder.place("image", start, columns, next_position=time + 1)
        extent = max(height, width)
    return builder.build()
