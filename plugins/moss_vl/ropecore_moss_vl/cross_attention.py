"""The keys of MOSS-VL's cross-attention: each frame's tokens, and then a separator."""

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

from .moss_vl import LANGUAGE_MODEL

NAMES = Names(
    __name__,
    "moss_vl.cross_attention MossVLForConditionalGeneration.cross_attention",
    verified="run",
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The keys rotate as the queries do."""
    layout = LANGUAGE_MODEL.rope_config(config)
    return RopeLayout(layout.specs, attention=layout.attention)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    """A frame counts from where the text before it ended, and its separator sits at its token."""
    grids, input_ids = inputs.grids(), inputs.array("input_ids")
    if input_ids.shape[:-1] not in ((), (1,)):
        raise PromptError(f"input_ids has the shape {list(input_ids.shape)}; give one sequence.")
    tokens = np.flatnonzero(input_ids == config.integer("image_token_id", minimum=0)).tolist()
    if len(tokens) != (count := sum(grid.frames for grid in grids)):
        raise PromptError(
            f"grid_thw has {count} frames, but input_ids has the tokens of {len(tokens)}."
        )
    builder = AxialBuilder(inputs, axes=3)
    frames = (grid for grid in grids for _ in range(grid.frames))
    skipped = 0
    for token, grid in zip(tokens, frames, strict=True):
        time, extent = token + skipped, max(grid.rows, grid.columns)
        frame = grid._replace(frames=1)
        _, rows, columns = frame.indices()
        builder.grid(frame, (time, time + rows, time + columns), modality=grid.modality)
        builder.run("separator", 1, start=time + extent)
        skipped += extent
    return builder.build()
