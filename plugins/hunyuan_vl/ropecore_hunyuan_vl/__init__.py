"""HunYuan-VL."""

from collections.abc import Iterator

import numpy as np

from ropecore import (
    Attention,
    Config,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    TextModel,
    chunked_axes,
    hookimpl,
    layer_count,
    rotary_spec,
    with_attention,
)
from ropecore import LayerPattern as LayerPattern
from ropecore import Pairing as Pairing
from ropecore import rope_block as rope_block
from ropecore import text_config as text_config

STEP = Attention(
    norm="rms", eps=1e-5, after_rotation=True, assumes={"use_qk_norm": True, "use_cla": False}
)

_SECTION_KEYS = ("mrope_section", "xdrope_section")
_TEXT = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=2048, type_aliases={"xdrope": "dynamic"}
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The sections cut the channels, not the pairs, so a pair's two channels follow two axes."""
    text = _TEXT.text(config)
    block = _TEXT.block(text)
    if block.get("rope_type") == "dynamic":
        # Checkpoints carry YaRN's keys, which the model never reads.
        block.ignore("beta_fast", "beta_slow", "mscale", "mscale_all_dim")
    head_dim = text.integer("head_dim", "attention_head_dim", default=None)
    spec = rotary_spec(text, block, head_dim=head_dim, partial=False)

    sections, pairs = block.integers(*_SECTION_KEYS), len(spec.inv_freq)
    if len(sections) < 3 or sum(sections) != pairs:
        raise block.error(
            next(key for key in _SECTION_KEYS if key in block),
            f"has {len(sections)} entries, which sum to {sum(sections)}; it needs at least 3, "
            f"which sum to {pairs}, the number of pairs.",
        )
    channels = chunked_axes([2 * size for size in sections])
    spec = spec.replace(axes=channels[:pairs], second_axes=channels[pairs:], num_axes=len(sections))
    return with_attention(text, RopeLayout.uniform(spec, layer_count(text)), STEP)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each token sits at its index, but an image's last three axes are (column, row, ordinal)."""
    axes = len(_TEXT.block(config.section("text_config") or config).integers(*_SECTION_KEYS))
    builder = PositionBuilder(prompt, axes)
    for ordinal, (start, stop, height, width) in enumerate(_images(config, prompt)):
        columns = np.empty((axes, stop - start), np.int64)
        columns[:] = np.arange(start, stop)
        frame = (stop - start - height * width) // 2
        grid = columns[-3:, frame : frame + height * width]
        grid[1], grid[0] = np.divmod(np.arange(height * width), width)
        grid[2] = ordinal
        builder.place("image", start, columns, next_position=stop)
    return builder.build()


def _images(config: Config, prompt: Prompt) -> Iterator[tuple[int, int, int, int]]:
    """Each image's first token, its end, and its height and width in tokens.

    Each row ends with a newline token. One more placeholder stands before the grid and one after
    it, unless the processor has `cat_extra_token` off.
    """
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    placeholder = config.integer("image_token_id", default=120120, minimum=0)
    grids = prompt.grids("image_grid_thw", item="image")
    for _, start, stop in prompt.media({"image": placeholder}):
        # At either end of the prompt, a run that lacks two tokens has been cut.
        may_be_bare = start > 0 and stop < len(prompt)
        while start < stop:
            _, rows, columns = grids.pop(start)
            name = f"image {grids.taken - 1}"
            if rows % merge or columns % merge:
                raise PromptError(
                    f"{name} has the grid {rows}x{columns}, which the merge size, {merge}, does "
                    "not divide. Does image_grid_thw come from this model's processor?"
                )
            height, width = rows // merge, columns // merge + 1
            size, left = height * width, stop - start
            count = size if may_be_bare and left == size else size + 2
            if count > left or (count < left and not len(grids)):
                raise PromptError(
                    f"{name} needs {size + 2} placeholder tokens (grid {rows}x{columns}, merged "
                    f"{merge}x{merge}, a newline per row and two to frame it), but the prompt has "
                    f"{left}, starting at token {start}. Was the prompt truncated after the "
                    "processor ran, or is a grid missing?"
                )
            yield start, start + count, height, width
            start, may_be_bare = start + count, False


NAMES = Names(
    __name__,
    "hunyuan_vl hunyuan_vl_text HunYuanVLModel HunYuanVLTextModel",
    "HunYuanVLForConditionalGeneration",
    verified="run",
)
