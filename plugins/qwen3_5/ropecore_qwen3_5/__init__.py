"""Qwen3.5, dense and MoE."""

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

_FULL, _LINEAR = "full_attention", "linear_attention"
_OLDER_NAMES = {"attention": _FULL, "mamba": _LINEAR}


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
        return RopeLayout.per_layer(text, _layer_types(text), {_FULL: spec, _LINEAR: None})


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


def _layer_types(text: Config) -> list[str]:
    if (written := text.strings("layer_types", default=None)) is not None:
        return [_OLDER_NAMES.get(name, name) for name in written]
    interval = text.integer("full_attention_interval", default=4)
    return [_LINEAR if (i + 1) % interval else _FULL for i in range(layer_count(text) or 0)]


qwen3_5 = WithVision(hidden_size=4096, num_hidden_layers=32)
qwen3_5_moe = WithVision(hidden_size=2048, num_hidden_layers=40)
qwen3_5_text_only = TextOnly(**qwen3_5.sizes)
qwen3_5_moe_text_only = TextOnly(**qwen3_5_moe.sizes)


NAMES = [
    Names(
        qwen3_5,
        "qwen3_5 qwen3_5_text Qwen3_5TextModel Qwen3_5Model Qwen3_5ForConditionalGeneration",
        "Qwen3_5ForSequenceClassification Qwen3_5ForTokenClassification",
        verified="run",
    ),
    Names(
        qwen3_5_moe,
        "qwen3_5_moe qwen3_5_moe_text Qwen3_5MoeTextModel Qwen3_5MoeModel",
        "Qwen3_5MoeForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_5_text_only, "Qwen3_5ForCausalLM Qwen3_5TextForSequenceClassification", verified="run"
    ),
    Names(qwen3_5_moe_text_only, "Qwen3_5MoeForCausalLM", verified="run"),
]
