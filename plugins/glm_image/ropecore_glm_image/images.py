"""Sorts a sequence's grids into source images, which it holds, and targets, which it asks for."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ropecore import Config, Prompt, PromptError

# Targets have no tokens to check their sizes against. A 2048x2048 picture takes 4,352.
_MAX_GENERATED = 2**22
_CUT = "Was the prompt truncated after the processor ran?"


class Image(NamedTuple):
    number: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return self.height * self.width


class Images(NamedTuple):
    sources: list[tuple[int, Image]]  # each with its first token
    targets: list[Image]  # in the order of generation
    first_generated: int


def read_images(config: Config, prompt: Prompt) -> Images:
    opener = config.integer("image_start_token_id", default=16384, minimum=0)
    blocks, open_at = _blocks(config, prompt, opener)
    images = _own_images(prompt, has_media=bool(blocks) or open_at is not None)
    needed = len(blocks) + (open_at is not None)
    if len(images) < needed:
        start = [*(start for start, _ in blocks), open_at][len(images)]
        raise PromptError(
            f"The image that starts at token {start} needs an entry in image_grid_thw, which has "
            f"{len(images)} for this sequence. Pass all of the processor's outputs: an image that "
            "is to be generated needs its grid too."
        )
    if open_at is None and len(images) > needed:
        # A finished generation: a preview and the image itself, between one pair of markers.
        rest = sum(image.size for image in images[needed - 1 :])
        if not blocks or blocks[-1][1] - blocks[-1][0] != rest:
            raise PromptError(
                f"image {images[needed].number} has no tokens, and no start marker, {opener}, is "
                f"left open to generate it. {_CUT}"
            )
        open_at = blocks.pop()[0]

    for (start, stop), image in zip(blocks, images, strict=False):
        if stop - start != image.size:
            raise PromptError(
                f"image {image.number} needs {image.size} placeholder tokens (grid {image.height}x"
                f"{image.width}), but the prompt has {stop - start}, starting at token {start}. "
                f"{_CUT}"
            )
    targets = images[len(blocks) :][::-1]
    if (total := sum(image.size for image in targets)) > _MAX_GENERATED:
        raise PromptError(
            f"image {max(targets, key=lambda image: image.size).number} brings the tokens to be "
            f"generated to {total}; the limit is {_MAX_GENERATED}. Grids count tokens, not pixels."
        )
    sources = [(start, image) for (start, _), image in zip(blocks, images, strict=False)]
    return Images(sources, targets, open_at or 0)


def _blocks(
    config: Config, prompt: Prompt, opener: int
) -> tuple[list[tuple[int, int]], int | None]:
    """The bounds of each complete image, and the token after a start marker that is left open.

    Markers decide, because the model swaps placeholders for codes before it places them.
    """
    closer = config.integer("image_end_token_id", default=16385, minimum=0)
    placeholder = config.integer("image_token_id", default=167855, minimum=0)
    runs = [(run.start, run.stop) for run in prompt.media({"image": placeholder})]
    ids = prompt.token_ids
    at = np.flatnonzero((ids == opener) | (ids == closer))
    marks = list(zip(at.tolist(), (ids[at] == opener).tolist(), strict=True))
    open_at = marks[-1][0] + 1 if marks and marks[-1][1] else None

    if prompt.typed and prompt.token_types is None:  # explicit spans
        return runs, None if runs and runs[-1][1] > (open_at or 0) else open_at
    blocks = [(a + 1, b) for (a, opens), (b, reopens) in pairwise(marks) if opens and not reopens]
    if marks and not marks[0][1] and (blocks or open_at):
        raise PromptError(
            f"The image that ends at token {marks[0][0]} has no start marker, {opener}. {_CUT}"
        )
    enclosed = set(blocks)
    for start, stop in runs:
        if (start, stop) not in enclosed:
            raise PromptError(
                f"The image at tokens {start} to {stop} must stand between the start marker, "
                f"{opener}, and the end marker, {closer}. {_CUT}"
            )
    return blocks, open_at


def _own_images(prompt: Prompt, has_media: bool) -> list[Image]:
    grids = prompt.grids("image_grid_thw", item="image")
    counts = prompt.numbers("images_per_sample", item="sample")
    if counts.given:
        # A sequence of plain text may have a count, 0, or be left out of the list.
        has_count = has_media or counts.taken + len(counts) == prompt.sequences
        count = counts.pop() if has_count else 0
    elif prompt.sequences == 1:
        count = len(grids)
    elif has_media:
        raise PromptError(
            "images_per_sample was not given. A batch needs it, because no token tells which "
            "sequence a target image belongs to. Pass all of the processor's outputs."
        )
    else:
        count = 0
    if count != int(count):
        raise PromptError(f"images_per_sample holds {count}; it must hold whole numbers.")

    images = []
    for _ in range(int(count)):
        frames, height, width = grids.pop()
        if frames != 1:
            raise PromptError(
                f"image {grids.taken - 1} has {frames} frames in image_grid_thw; it must have 1."
            )
        images.append(Image(grids.taken - 1, height, width))
    return images
