"""Cosmos3 Omni and Cosmos3 Edge."""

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
    nested_layout,
    rotary_spec,
    text_config,
)


class Cosmos3:
    def __init__(self, **token_ids: int) -> None:
        self.token_ids = token_ids

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Each frame of a video is placed like an image, and its timestamp is text."""
        placeholders = {
            modality: config.integer(f"{modality}_token_id", default=default, minimum=0)
            for modality, default in self.token_ids.items()
        }
        merge = config.section("vision_config").integer("spatial_merge_size", default=2)
        rules = {
            "image": GridRule("image_grid_thw", merge),
            "video": GridRule("video_grid_thw", merge, per_frame=True),
        }
        return grid_positions(prompt, prompt.media(placeholders), rules)


class Omni(Cosmos3):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The language model is another family's."""
        return nested_layout(text_config(config), "qwen3_vl_text")


class Edge(Cosmos3):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Time, height and width take turns among the pairs."""
        text = text_config(config).with_defaults(
            hidden_size=2048,
            num_attention_heads=16,
            head_dim=128,
            num_hidden_layers=28,
            max_position_embeddings=131072,
            rope_theta=1e8,
            mrope_section=[24, 20, 20],
        )
        spec = rotary_spec(text, partial=False, axes=interleaved_axes)
        return RopeLayout.uniform(spec, layer_count(text))


omni = Omni(image=151655, video=151656)
edge = Edge(image=19, video=18)


NAMES = [
    Names(
        omni,
        "cosmos3_omni Cosmos3OmniModel Cosmos3OmniForConditionalGeneration",
        "Cosmos3ForConditionalGeneration",
        verified="run",
    ),
    Names(
        edge,
        "cosmos3_edge cosmos3_edge_text Cosmos3EdgeTextModel Cosmos3EdgeModel",
        "Cosmos3EdgeForConditionalGeneration",
        verified="run",
    ),
]
