"""Cosmos 3's generator: text, then video, sound and actions, which share a clock after a margin.

`audio_length` and `action_length` are optional. `fps` is needed where it moves a token.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    axial_spec,
    hookimpl,
    interleaved_axes,
    with_attention,
)

NAMES = Names(__name__, "Cosmos3OmniTransformer", verified="run")

_FRAMES_PER_LATENT = 4  # the VAE's, which this config lacks
_TOWERS = "text and video have their own projections, norms and attention calls in each layer."


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("unified_3d_mrope_reset_spatial_ids", "unified_3d_mrope_temporal_modality_margin")
    block = config.section("rope_scaling")
    block.ignore("mrope_interleaved")  # The model always interleaves.
    sections = block.integers("mrope_section", default=(24, 20, 20), maximum=2**16)
    sections = config.integers("rope_axes_dim", default=sections, maximum=2**16, count=3)
    head_dim = config.integer("head_dim", default=128)
    base = config.number("rope_theta", default=5_000_000)
    spec = axial_spec(head_dim, [head_dim], base, pairing="half")
    # Time takes every pair that rows and columns leave, whatever its own section says.
    axes = interleaved_axes((head_dim, *sections[1:]))[: head_dim // 2]
    rotation = RopeLayout.uniform(spec.replace(axes=axes, num_axes=3))
    return with_attention(config, rotation, _TOWERS)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    text, grid = inputs.integer("text_length"), inputs.grid()
    margin = config.integer("unified_3d_mrope_temporal_modality_margin", default=15_000, minimum=0)
    origin = text + margin
    corner = 0 if config.flag("unified_3d_mrope_reset_spatial_ids", default=True) else origin
    follows_fps = config.flag("enable_fps_modulation", default=True)
    inputs.number("fps", None)

    def clock(ticks: NDArray[Any], count: int, rate: float | None, per_latent: int = 1) -> Any:
        """A lone token keeps its tick. A `rate` of None is the video's."""
        if not follows_fps or count < 2:
            return origin + ticks
        base = config.number("base_fps", default=24) / per_latent
        return origin + ticks * base / (rate or inputs.number("fps"))

    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", text, step=1)
    first = inputs.integer("start_frame", 0)
    frames, rows, columns = grid.indices()
    times = clock(first + frames, first + grid.frames, None)
    builder.grid(grid, (times, corner + rows, corner + columns))
    sounds, rate = inputs.integer("audio_length", 0), config.number("sound_latent_fps", default=25)
    builder.place("audio", (clock(np.arange(sounds), sounds, rate), corner, corner))
    actions = inputs.integer("action_length", 0)
    times = clock(np.arange(actions) + 1, actions, None, _FRAMES_PER_LATENT)
    builder.place("action", (times, corner, corner))
    return builder.build()
