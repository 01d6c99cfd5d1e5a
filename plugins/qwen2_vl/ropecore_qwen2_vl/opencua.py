"""OpenCUA. Its released configs have no sections, and so one axis.

With sections it has Qwen2.5-VL's axes and positions, for images only.
"""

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
    hookimpl,
)

QWEN2 = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=32768, axes="config", attention=Attention()
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    return QWEN2.rope_config(config)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    image = config.integer("media_placeholder_token_id", default=151664, minimum=0)
    rules = {"image": GridRule("image_grid_thw", merge)}
    return grid_positions(prompt, prompt.media({"image": image}), rules)


NAMES = Names(__name__, "OpenCUAForConditionalGeneration", verified="run")
