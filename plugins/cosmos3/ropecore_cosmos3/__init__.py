"""Cosmos3 Omni and Cosmos3 Edge. Each frame of a video is placed like an image."""

from ropecore import (
    Attention,
    Config,
    GridModel,
    Names,
    RopeLayout,
    TextModel,
    interleaved_axes,
    nested_layout,
    text_config,
)


class AnyLanguageModel:
    def rope_config(self, config: Config) -> RopeLayout:
        """The model type decides, in a flat config too."""
        return nested_layout(text_config(config), "qwen3_vl_text")


omni = GridModel(
    text=AnyLanguageModel(), image_token_id=151655, video_token_id=151656, per_frame=True
)
edge = GridModel(
    text=TextModel(
        hidden_size=2048,
        heads=16,
        layers=28,
        max_position=131072,
        head_dim=128,
        base=1e8,
        axes=interleaved_axes,
        sections=[24, 20, 20],
        attention=Attention(),
    ),
    image_token_id=19,
    video_token_id=18,
    per_frame=True,
)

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
