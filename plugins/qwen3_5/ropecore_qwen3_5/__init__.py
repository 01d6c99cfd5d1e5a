"""Qwen3.5, dense and MoE."""

from ropecore import (
    Config,
    GridRule,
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


class TextOnly:
    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Full attention rotates a quarter of each head, and linear attention nothing."""
        text = text_config(config).with_defaults(
            **self.sizes,
            num_attention_heads=16,
            head_dim=256,
            max_position_embeddings=32768,
            partial_rotary_factor=0.25,
            mrope_section=[11, 11, 10],
        )
        spec = rotary_spec(text, axes=interleaved_axes)
        layers = text.strings("layer_types", default=None)
        if layers is None:
            interval = text.integer("full_attention_interval", default=4)
            numbers = range(1, (layer_count(text) or 0) + 1)
            layers = tuple(
                "linear_attention" if n % interval else "full_attention" for n in numbers
            )
        return RopeLayout.per_layer(
            text, layers, {"full_attention": spec, "linear_attention": None}
        )


class WithVision(TextOnly):
    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Each frame of a video is placed like an image, and its timestamp is text."""
        merge = config.section("vision_config").integer("spatial_merge_size", default=2)
        rules = {
            "image": GridRule("image_grid_thw", merge),
            "video": GridRule("video_grid_thw", merge, per_frame=True),
        }
        image = config.integer("image_token_id", default=248056, minimum=0)
        video = config.integer("video_token_id", default=248057, minimum=0)
        return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


qwen3_5 = WithVision(hidden_size=4096, num_hidden_layers=32)
qwen3_5_moe = WithVision(hidden_size=2048, num_hidden_layers=40)
qwen3_5_text_only = TextOnly(**qwen3_5.sizes)
qwen3_5_moe_text_only = TextOnly(**qwen3_5_moe.sizes)
