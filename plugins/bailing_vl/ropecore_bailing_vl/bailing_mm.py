"""Ming, as SGLang serves it: images and video, with half pairs in half of each head."""

from ropecore import Attention, Config, Names, Positions, Prompt, RopeLayout, TextModel, hookimpl

from .rule import centred_positions, with_axes

NAMES = Names(
    __name__,
    "bailingmm_moe_v2_lite",
    "BailingMMNativeForConditionalGeneration BailingMM2NativeForConditionalGeneration",
    verified="run",
)
LANGUAGE_MODEL = TextModel(
    hidden_size=1024,
    heads=16,
    layers=24,
    max_position=16384,
    fraction=0.5,
    attention=Attention(norm="rms", switch=("use_qk_norm", False), eps=1e-5),
    sections=[8, 12, 12],
    type_aliases={"video_rope": "default"},
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    block = LANGUAGE_MODEL.block(LANGUAGE_MODEL.text(config))
    if block.string("rope_type", default="default") not in ("default", "yarn"):
        block.refuse("rope_type", "must be 'yarn', the only scaling of this model's code.")
    for key in filter(block.__contains__, ("mscale", "mscale_all_dim")):
        block.refuse(key, "would be ignored by this model's code. Remove it.")
    return with_axes(LANGUAGE_MODEL.rope_config(config), config, block)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    text = config.section("llm_config")
    image = text.integer("image_patch_token", minimum=0)
    return centred_positions(config, prompt, image, text.integer("video_patch_token", minimum=0))
