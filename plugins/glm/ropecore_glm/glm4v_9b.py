"""GLM-4V-9B: ChatGLM, in which all the patches between an image's two markers share a position."""

import numpy as np

from ropecore import (
    Config,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    hookimpl,
)

from . import chatglm

# <|endoftext|> stands for the patches. It is ordinary text too, so the markers decide.
PLACEHOLDER = 151329


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return chatglm.layout(config)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    begin = config.integer("boi_token_id", default=151339, minimum=0)
    end = config.integer("eoi_token_id", default=151340, minimum=0)
    builder, ids = PositionBuilder(prompt, axes=1), prompt.token_ids
    markers = np.flatnonzero((ids == begin) | (ids == end)).tolist()
    is_image = np.zeros(len(ids), bool)
    for first, last in zip(markers[::2], [*markers[1::2], 0], strict=False):
        if last < first + 2 or (ids[first], ids[last]) != (begin, end):
            raise PromptError(
                f"The marker at token {first} has no image, or no partner. Was the prompt "
                "truncated after the processor ran?"
            )
        is_image[first : last + 1] = True
        columns = np.full((1, last - first - 1), builder.text_until(first + 1))
        builder.place("image", first + 1, columns)
    for _, start, stop in prompt.media({"image": PLACEHOLDER}) if prompt.typed else ():
        if not is_image[start:stop].all():
            raise PromptError(
                f"The image at token {start} must stand between the tokens {begin} and {end}."
            )
    return builder.build()


NAMES = Names(__name__, "GLM4VForCausalLM", verified="read")
