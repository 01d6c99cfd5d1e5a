"""Kandinsky's speech-to-video model, with the specs "video", "text" and "audio".

The grid is one chunk's. Before it come the memory, oldest first and at negative frames, and the
reference frame. Each audio token stands at its frame, of the `chunk_frames` in the chunk.
"""

from itertools import accumulate

import numpy as np

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    hookimpl,
)

from .common import add_scaled, input_scale, layout, line, line_spec, three, video_spec

NAMES = Names(__name__, "KandinskyS2VTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("text_rope_max_pos", "index_rope_ref_image")  # a table's length, and a position
    video = video_spec(config, (16, 24, 24))
    one_axis = line_spec(video.head_dim)
    return layout(config, video=video, text=one_axis, audio=one_axis)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    if layer != "video":
        return line(inputs, "text") if layer == "text" else _audio(inputs)
    chunk, scale = inputs.grid(), input_scale(inputs, (1, 2, 2))
    builder = AxialBuilder(inputs, axes=3)
    for age, frames, strides in reversed(_memory(config)):
        sizes = [n // by for n, by in zip(chunk._replace(frames=frames), strides, strict=True)]
        if not all(sizes):
            raise PromptError(f"The grid {list(chunk)} is smaller than the memory patch {strides}.")
        add_scaled(builder, sizes, scale, -age, strides)
    reference = config.integer("index_rope_ref_image", default=40, minimum=-(2**31))
    add_scaled(builder, chunk._replace(frames=1), scale, reference)
    add_scaled(builder, chunk, scale, 0)
    return builder.build()


def _memory(config: Config) -> list[tuple[int, int, tuple[int, ...]]]:
    """For each bucket, newest first: how far back it starts, its frames, and its strides."""

    def sizes(key: str, default: tuple[int, ...]) -> tuple[int, ...]:
        return three(config, key, config.integers(key, default=default, minimum=1, maximum=2**20))

    frames = sizes("frame_buckets", (2, 4, 24))
    strides = [sizes(f"patch_proj{n}x_coef", (n, n, n)) for n in (1, 2, 4)]
    buckets = list(zip(accumulate(frames), frames, strides, strict=True))
    return buckets if config.flag("enable_framepack", default=True) else buckets[:1]


def _audio(inputs: AxialInputs) -> Positions:
    """The first frame has one token, and the other frames share the rest evenly."""
    frames = inputs.integer("chunk_frames", minimum=2)
    tokens = inputs.integer("audio_length", minimum=frames)
    builder = AxialBuilder(inputs, axes=1)
    builder.place("audio", [-(-np.arange(tokens) * (frames - 1) // (tokens - 1))])
    return builder.build()
