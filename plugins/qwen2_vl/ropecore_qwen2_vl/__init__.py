"""Qwen2-VL and Qwen2.5-VL."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ropecore import (
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    chunked_axes,
    grid_positions,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
)


class Qwen2VL:
    def __init__(self, timed_video: bool) -> None:
        self.timed_video = timed_video

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Time, height and width each take one run of the pairs."""
        text = text_config(config).with_defaults(
            hidden_size=8192,
            num_attention_heads=64,
            num_hidden_layers=80,
            max_position_embeddings=32768,
            rope_theta=1e6,
            mrope_section=[16, 24, 24],
        )
        spec = rotary_spec(text, partial=False, axes=chunked_axes)
        return RopeLayout.uniform(spec, layer_count(text))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Each image or video is one grid, counted from where the text before it ended."""
        vision = config.section("vision_config")
        merge = vision.integer("spatial_merge_size", default=2)
        placeholders = {
            "image": config.integer("image_token_id", default=151655, minimum=0),
            "video": config.integer("video_token_id", default=151656, minimum=0),
        }
        times = _frame_times(vision, prompt) if self.timed_video else None
        rules = {
            "image": GridRule("image_grid_thw", merge),
            "video": GridRule("video_grid_thw", merge, times=times),
        }
        return grid_positions(prompt, prompt.media(placeholders), rules)


def _frame_times(vision: Config, prompt: Prompt) -> Callable[[int, int], NDArray[np.float32]]:
    seconds = prompt.numbers("second_per_grid_ts", item="video")

    def times(start: int, frames: int) -> NDArray[np.float32]:
        rate = vision.number("tokens_per_second", default=4.0)
        # float32, in this order: float64 moves a frame by one at some frame rates.
        step = np.float32(rate) * np.float32(seconds.pop(start, default=1.0))
        return np.arange(frames, dtype=np.float32) * step

    return times


qwen2_vl = Qwen2VL(timed_video=False)
qwen2_5_vl = Qwen2VL(timed_video=True)


NAMES = [
    Names(
        qwen2_vl,
        "qwen2_vl qwen2_vl_text Qwen2VLModel Qwen2VLTextModel Qwen2VLForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen2_5_vl,
        "qwen2_5_vl qwen2_5_vl_text Qwen2_5_VLModel Qwen2_5_VLTextModel",
        "Qwen2_5_VLForConditionalGeneration",
        verified="run",
    ),
]
