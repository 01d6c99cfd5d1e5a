"""MOSS-VL's language model. Its queries and its self-attention's keys take these positions."""

from collections.abc import Iterator

import numpy as np

from ropecore import (
    Attention,
    Config,
    Names,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    Segment,
    TextModel,
    hookimpl,
    interleaved_axes,
)

NAMES = Names(__name__, "moss_vl MossVLForConditionalGeneration", verified="run")
LANGUAGE_MODEL = TextModel(
    base="required", axes=interleaved_axes, attention=Attention(norm="rms", eps=None)
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    block = LANGUAGE_MODEL.block(LANGUAGE_MODEL.text(config))
    if block.get("mrope_interleaved") is None:
        block.refuse("mrope_interleaved", "is missing, and SGLang would take it as false. Add it.")
    return LANGUAGE_MODEL.rope_config(config)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """A frame's token comes after the positions that its rows and columns take among the keys."""
    frame = config.integer("image_token_id", minimum=0)
    media = prompt.media({"image": frame, "video": frame})
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    steps = np.ones(len(prompt), np.int64)
    total = len(prompt)
    for token, extent in _extents(prompt, media, merge):
        total += extent
        if total >= 2**53:
            raise PromptError(f"The grid of the frame at token {token} is out of range.")
        steps[token] += extent
    return Positions(np.tile(steps.cumsum() - 1, (3, 1)), total, media=media)


def _extents(prompt: Prompt, media: list[Segment], merge: int) -> Iterator[tuple[int, int]]:
    """Each frame's token index, and the longer side of that frame."""
    grids = prompt.grids("grid_thw", item="image or video")
    left = first = height = width = 0
    for token in (token for run in media for token in range(run.start, run.stop)):
        if left and grids.next_begins_by(token):
            break
        if not left:
            first, (left, height, width) = token, grids.pop(token)
            if height % merge or width % merge:
                raise PromptError(
                    f"The item at token {token} has {height}x{width} patches, which the merge "
                    f"size, {merge}, does not divide. Is grid_thw from this model's processor?"
                )
        left -= 1
        yield token, max(height, width) // merge
    if left:
        raise PromptError(
            f"The video at token {first} lacks the tokens of {left} of its frames. Was the prompt "
            "truncated after the processor ran?"
        )
