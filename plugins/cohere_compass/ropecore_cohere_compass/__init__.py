"""Cohere Compass."""

from ropecore import Config, GridRule, Names, Positions, Prompt, grid_positions, hookimpl

from .text import rope_config

__all__ = ["mrope_input_positions", "rope_config"]


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each frame of a video is placed like an image, and its timestamp is text."""
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    rules = {
        "image": GridRule("image_grid_thw", merge),
        "video": GridRule("video_grid_thw", merge, per_frame=True),
    }
    image = config.integer("image_token_id", default=255031, minimum=0)
    video = config.integer("video_token_id", default=255032, minimum=0)
    return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


NAMES = Names(
    __name__,
    "cohere_compass cohere_compass_text CohereCompassTextModel CohereCompassModel",
    "CohereCompassForConditionalGeneration",
    verified="run",
)
