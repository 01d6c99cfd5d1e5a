"""PaddleOCR-VL."""

from ropecore import (
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    chunked_axes,
    grid_positions,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Time, height and width each take one run of the pairs."""
    text = text_config(config).with_defaults(
        hidden_size=1024,
        num_attention_heads=16,
        head_dim=128,
        num_hidden_layers=18,
        max_position_embeddings=131072,
        rope_theta=5e5,
        mrope_section=[16, 24, 24],
    )
    spec = rotary_spec(text, partial=False, axes=chunked_axes)
    return RopeLayout.uniform(spec, layer_count(text))


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each image or video is one grid, counted from where the text before it ended."""
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    rules = {"image": GridRule("image_grid_thw", merge), "video": GridRule("video_grid_thw", merge)}
    image = config.integer("image_token_id", default=100295, minimum=0)
    video = config.integer("video_token_id", default=100296, minimum=0)
    return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


NAMES = Names(
    __name__,
    "paddleocr_vl paddleocr_vl_text PaddleOCRTextModel PaddleOCRVLModel",
    "PaddleOCRVLForConditionalGeneration",
    verified="run",
)
