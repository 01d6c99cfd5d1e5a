"""ERNIE-4.5-VL, in transformers' config and in the flat one of the original checkpoints."""

from collections.abc import Sequence

from ropecore import (
    Attention,
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    TextModel,
    grid_positions,
    head_size,
    hookimpl,
    layer_count,
    with_attention,
)
from ropecore import LayerPattern as LayerPattern
from ropecore import Pairing as Pairing
from ropecore import rope_block as rope_block
from ropecore import rotary_spec as rotary_spec
from ropecore import text_config as text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Height and width alternate among the adjacent pairs, and time takes the slowest ones."""
    text = TEXT.text(config)
    block = TEXT.block(text)
    spec = TEXT.spec(text, block.with_defaults(mrope_section=_sections(text, block)))
    return with_attention(text, RopeLayout.uniform(spec, layer_count(text)), Attention())


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each image or video is one grid, and a video's frames merge as its patches do."""
    vision = config.section("vision_config")
    merge = config.integer("spatial_conv_size", default=None)
    merge = merge or vision.integer("spatial_merge_size", default=2)
    frame_merge = config.integer("temporal_conv_size", default=None)
    frame_merge = frame_merge or vision.integer("temporal_merge_size", default=2)
    rules = {
        "image": GridRule("image_grid_thw", merge),
        "video": GridRule("video_grid_thw", merge, frame_merge),
    }
    image = config.integer("image_token_id", "im_patch_id", default=100295, minimum=0)
    # The original code gives videos the image's token id, so a span must be believed over it.
    video = image if prompt.typed else config.integer("video_token_id", default=103367, minimum=0)
    return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


def _sections(text: Config, block: Config) -> Sequence[int]:
    """The pairs of (height, width, time). The original configs give only time's."""
    time = text.integer("freq_allocation", default=None, maximum=head_size(text) // 2)
    side = (head_size(text) // 2 - (time or 0)) // 2
    implied = (22, 22, 20) if time is None else (side, side, time)
    sections = block.integers("mrope_section", default=implied)
    if time is not None and sections != implied:
        raise text.error(
            "freq_allocation",
            f"is {time}, which gives the sections {list(implied)}, but "
            f"{block.path('mrope_section')} is {list(sections)}. Make them agree, or remove one.",
        )
    if len(sections) == 3 and sections[0] != sections[1]:
        raise block.error(
            "mrope_section",
            f"is {list(sections)}. Its order here is (height, width, time), and the first two "
            "alternate, so they must be equal.",
        )
    return sections


def _alternating_axes(sections: Sequence[int]) -> tuple[int, ...]:
    side, _, time = sections
    return (1, 2) * side + (0,) * time


TEXT = TextModel(
    hidden_size=2560,
    heads=20,
    layers=28,
    max_position=131072,
    base=5e5,
    pairing="adjacent",
    axes=_alternating_axes,
)

NAMES = [
    Names(
        __name__,
        "ernie4_5_vl_moe ernie4_5_vl_moe_text Ernie4_5_VLMoeTextModel Ernie4_5_VLMoeModel",
        "Ernie4_5_VLMoeForConditionalGeneration Ernie4_5_VL_MoeTextModel Ernie4_5_VL_MoeModel",
        "Ernie4_5_VL_MoeForConditionalGeneration",
        verified="run",
    ),
    Names(__name__, "ernie4_5_moe_vl", verified="read"),
]
