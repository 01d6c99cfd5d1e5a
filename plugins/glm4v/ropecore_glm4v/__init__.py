"""GLM-4.1V, GLM-4.5V, GLM-4.6V and GLM-OCR."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ropecore import (
    Attention,
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    Segment,
    TextModel,
    chunked_axes,
    grid_positions,
    hookimpl,
    nested_layout,
    text_config,
)
from ropecore import LayerPattern as LayerPattern
from ropecore import Pairing as Pairing
from ropecore import layer_count as layer_count
from ropecore import rotary_spec as rotary_spec


class TokenIds(NamedTuple):
    image_token_id: int
    video_start_token_id: int
    video_end_token_id: int


class GlmVision:
    def __init__(self, token_ids: TokenIds) -> None:
        self.token_ids = token_ids

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Each frame of a video is placed like an image, and has the image's token id."""
        config = config.with_defaults(**self.token_ids._asdict())
        image = config.integer("image_token_id", minimum=0)
        media = prompt.media({"image": image, "video": image})
        if media and not prompt.typed:
            media = _with_frames_as_video(config, prompt, media)
        merge = config.section("vision_config").integer("spatial_merge_size", default=2)
        rules = {
            "image": GridRule("image_grid_thw", merge),
            "video": GridRule("video_grid_thw", merge, per_frame=True),
        }
        return grid_positions(prompt, media, rules)


class OwnDecoder(GlmVision):
    def __init__(self, token_ids: TokenIds, text: TextModel) -> None:
        super().__init__(token_ids)
        self.text = text

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return self.text.rope_config(config)


class AnyDecoder(GlmVision):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The model type in `text_config` decides, and with it the pairing."""
        return nested_layout(text_config(config), "glm4v_text")


def _with_frames_as_video(config: Config, prompt: Prompt, media: list[Segment]) -> list[Segment]:
    """A run is video where more videos have been opened before it than closed."""
    starts = [run.start for run in media]
    opened, closed = (
        np.flatnonzero(prompt.token_ids == config.integer(key, minimum=0)).searchsorted(starts)
        for key in ("video_start_token_id", "video_end_token_id")
    )
    return [
        Segment("video", run.start, run.stop) if inside else run
        for run, inside in zip(media, (opened > closed).tolist(), strict=True)
    ]


TEXT = TextModel(
    hidden_size=4096,
    heads=32,
    layers=40,
    max_position=32768,
    head_dim="derived",
    fraction=1.0,
    pairing="adjacent",
    axes=chunked_axes,
    sections=[8, 12, 12],
    attention=Attention(),
)
MOE = replace(
    TEXT, head_dim=None, heads=96, layers=46, max_position=65536, fraction=0.5, pairing="half"
)
OCR = replace(TEXT, head_dim=None, hidden_size=1024, heads=16, layers=16, max_position=131072)

glm4v = OwnDecoder(TokenIds(151343, 151341, 151342), TEXT)
glm4v_moe = OwnDecoder(TokenIds(151363, 151341, 151342), MOE)
glm_ocr = OwnDecoder(TokenIds(59280, 59258, 59259), OCR)
glm46v = AnyDecoder(TokenIds(151343, 151361, 151362))


NAMES = [
    Names(
        glm4v,
        "glm4v glm4v_text Glm4vTextModel Glm4vModel Glm4vForConditionalGeneration",
        verified="run",
    ),
    Names(
        glm4v_moe,
        "glm4v_moe glm4v_moe_text Glm4vMoeTextModel Glm4vMoeModel",
        "Glm4vMoeForConditionalGeneration",
        verified="run",
    ),
    Names(glm46v, "glm46v glmga Glm46VModel Glm46VForConditionalGeneration", verified="run"),
    Names(
        glm_ocr,
        "glm_ocr glm_ocr_text GlmOcrTextModel GlmOcrModel GlmOcrForConditionalGeneration",
        verified="run",
    ),
]
