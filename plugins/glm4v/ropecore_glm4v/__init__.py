"""GLM-4.1V, GLM-4.5V, GLM-4.6V and GLM-OCR."""

from typing import Literal, NamedTuple

import numpy as np

from ropecore import (
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    Segment,
    chunked_axes,
    grid_positions,
    hookimpl,
    layer_count,
    nested_layout,
    rotary_spec,
    text_config,
)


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
    def __init__(
        self, token_ids: TokenIds, pairing: Literal["half", "adjacent"], **defaults: float
    ) -> None:
        super().__init__(token_ids)
        self.pairing = pairing
        self.defaults = defaults

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Time, height and width each take one run of the pairs."""
        text = text_config(config).with_defaults(**self.defaults, mrope_section=[8, 12, 12])
        spec = rotary_spec(text, pairing=self.pairing, axes=chunked_axes)
        return RopeLayout.uniform(spec, layer_count(text))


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


glm4v = OwnDecoder(
    TokenIds(151343, 151341, 151342),
    "adjacent",
    hidden_size=4096,
    num_attention_heads=32,
    num_hidden_layers=40,
    max_position_embeddings=32768,
)
glm4v_moe = OwnDecoder(
    TokenIds(151363, 151341, 151342),
    "half",
    hidden_size=4096,
    num_attention_heads=96,
    num_hidden_layers=46,
    max_position_embeddings=65536,
    partial_rotary_factor=0.5,
)
glm_ocr = OwnDecoder(
    TokenIds(59280, 59258, 59259),
    "adjacent",
    hidden_size=1024,
    num_attention_heads=16,
    num_hidden_layers=16,
    max_position_embeddings=131072,
)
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
