"""Qwen2-VL and Qwen2.5-VL."""

from __future__ import annotations  # Otherwise each prompt evaluates those of `times`.

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ropecore import Attention, Config, GridModel, Names, Prompt, TextModel, chunked_axes


def _frame_times(config: Config, prompt: Prompt) -> Callable[[int, int], NDArray[np.float32]]:
    seconds = prompt.numbers("second_per_grid_ts", item="video")

    def times(start: int, frames: int) -> NDArray[np.float32]:
        if frames == 1 and not seconds.given:  # Its timing would move nothing.
            return np.zeros(1, np.float32)
        rate = config.section("vision_config").number("tokens_per_second", default=4.0)
        # float32, in this order: float64 moves a frame by one at some frame rates.
        step = np.float32(rate) * np.float32(seconds.pop(start))
        return np.arange(frames, dtype=np.float32) * step

    return times


qwen2_vl = GridModel(
    text=TextModel(
        hidden_size=8192,
        heads=64,
        layers=80,
        max_position=32768,
        base=1e6,
        axes=chunked_axes,
        sections=[16, 24, 24],
        attention=Attention(),
    ),
    image_token_id=151655,
    video_token_id=151656,
)
qwen2_5_vl = replace(qwen2_vl, times=_frame_times)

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
    Names(qwen2_vl, "JinaVLForRanking", verified="run"),
]
