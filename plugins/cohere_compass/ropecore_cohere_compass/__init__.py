"""Cohere Compass. Each frame of a video is placed like an image."""

from ropecore import GridModel, Names

from . import text

MODEL = GridModel(text=text, image_token_id=255031, video_token_id=255032, per_frame=True)
rope_config, mrope_input_positions = MODEL.rope_config, MODEL.mrope_input_positions

NAMES = Names(
    __name__,
    "cohere_compass cohere_compass_text CohereCompassTextModel CohereCompassModel",
    "CohereCompassForConditionalGeneration",
    verified="run",
)
