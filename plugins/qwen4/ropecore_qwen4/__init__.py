"""Qwen4, dense, MoE and experimental."""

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

_INDEXED = "indexed_attention"
_OLDER_NAMES = {
    "full_attention": _INDEXED,
    "qwen_sparse_attention": _INDEXED,
    "mamba": "linear_attention",
}


class TextOnly:
    def __init__(self, indexer_head_dim: int | None) -> None:
        self.indexer_head_dim = indexer_head_dim

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Indexed attention and its indexer rotate alike. Linear attention does not rotate."""
        text = text_config(config).with_defaults(
            hidden_size=2048,
            num_attention_heads=16,
            head_dim=256,
            num_hidden_layers=40,
            max_position_embeddings=32768,
            mrope_section=[11, 11, 10],
        )
        spec = rotary_spec(text, axes=interleaved_axes)
        specs = {_INDEXED: spec, "linear_attention": None}
        if width := text.integer("indexer_head_dim", default=self.indexer_head_dim):
            if width < spec.rotary_dim:
                raise text.error(
                    "indexer_head_dim",
                    f"is {width}; it must hold the {spec.rotary_dim} rotated channels.",
                )
            specs["indexer"] = spec.replace(head_dim=width)
        return RopeLayout.per_layer(text, _layer_types(text), specs)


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
    numbers = range(1, (layer_count(text) or 0) + 1)
    return ["linear_attention" if number % interval else _INDEXED for number in numbers]


qwen4 = WithVision(indexer_head_dim=256)
qwen4_exp = WithVision(indexer_head_dim=None)
qwen4_text_only = TextOnly(qwen4.indexer_head_dim)
qwen4_exp_text_only = TextOnly(qwen4_exp.indexer_head_dim)


NAMES = [
    Names(
        qwen4,
        "qwen4 qwen4_text qwen4_moe qwen4_moe_text Qwen4TextModel Qwen4Model",
        "Qwen4ForConditionalGeneration Qwen4ForSequenceClassification Qwen4MoeTextModel",
        "Qwen4MoeModel Qwen4MoeForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen4_exp,
        "qwen4_exp qwen4_exp_text Qwen4ExpTextModel Qwen4ExpModel",
        "Qwen4ExpForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen4_text_only,
        "Qwen4ForCausalLM Qwen4TextForSequenceClassification Qwen4MoeForCausalLM",
        verified="run",
    ),
    Names(qwen4_exp_text_only, "Qwen4ExpForCausalLM", verified="run"),
]
