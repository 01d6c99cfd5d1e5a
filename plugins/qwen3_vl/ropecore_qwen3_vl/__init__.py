"""Qwen3-VL, dense and MoE."""

from ropecore import (
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    grid_positions,
    hookimpl,
    interleaved_axes,
    layer_count,
    rotary_spec,
    text_config,
)


class Qwen3VL:
    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Time, height and width take turns among the pairs."""
        text = text_config(config).with_defaults(
            **self.sizes, max_position_embeddings=128000, rope_theta=5e5, mrope_section=[24, 20, 20]
        )
        spec = rotary_spec(text, partial=False, axes=interleaved_axes)
        return RopeLayout.uniform(spec, layer_count(text))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Each frame of a video is placed like an image, and its timestamp is text."""
        merge = config.section("vision_config").integer("spatial_merge_size", default=2)
        rules = {
            "image": GridRule("image_grid_thw", merge),
            "video": GridRule("video_grid_thw", merge, per_frame=True),
        }
        image = config.integer("image_token_id", default=151655, minimum=0)
        video = config.integer("video_token_id", default=151656, minimum=0)
        return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


qwen3_vl = Qwen3VL(hidden_size=4096, num_attention_heads=32, head_dim=128, num_hidden_layers=32)
qwen3_vl_moe = Qwen3VL(hidden_size=2048, num_attention_heads=16, num_hidden_layers=24)


NAMES = [
    Names(
        qwen3_vl,
        "qwen3_vl qwen3_vl_text Qwen3VLTextModel Qwen3VLModel Qwen3VLForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_vl_moe,
        "qwen3_vl_moe qwen3_vl_moe_text Qwen3VLMoeTextModel Qwen3VLMoeModel",
        "Qwen3VLMoeForConditionalGeneration",
        verified="run",
    ),
]
