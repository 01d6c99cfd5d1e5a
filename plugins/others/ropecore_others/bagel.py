"""BAGEL: all the tokens of an image, with its two markers, share one position."""

import numpy as np

from ropecore import (
    Attention,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    Wrapper,
    hookimpl,
)

# The tokenizer's <|vision_start|>, <|vision_end|> and <|image_pad|>. No config holds them.
BEGIN, END, PLACEHOLDER = 151652, 151653, 151655

STEP = Attention(norm="rms", switch=("qk_norm", False))
text = Wrapper(language_model="qwen2", fixed=True, keys=["llm_config"], attention=STEP)
rope_config = text.rope_config


@hookimpl
def mrope_input_positions(prompt: Prompt) -> Positions:
    builder, ids = PositionBuilder(prompt, axes=1), prompt.token_ids
    unplaced = (ids == BEGIN) | (ids == END)
    for _, start, stop in prompt.media({"image": PLACEHOLDER}):
        if not (start > 0 and stop < len(ids) and (ids[start - 1], ids[stop]) == (BEGIN, END)):
            raise PromptError(
                f"The image at token {start} does not stand between <|vision_start|> and "
                "<|vision_end|>, which share its position. Add them, as BAGEL's own code does."
            )
        unplaced[[start - 1, stop]] = False
        columns = np.full((1, stop - start + 2), builder.text_until(start - 1))
        builder.place("image", start - 1, columns)
    if unplaced.any():
        raise PromptError(
            f"The marker at token {unplaced.argmax()} has no image. Give each patch the id "
            f"{PLACEHOLDER}, or mark the patches in mm_token_type_ids."
        )
    return builder.build()


NAMES = Names(__name__, "bagel BagelForConditionalGeneration", verified="read")
