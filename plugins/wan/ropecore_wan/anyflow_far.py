"""AnyFlow FAR: early frames come first in larger patches, each at the centre of those it covers.

The grid is the whole video's, uncompressed. `compressed_frames` defaults to what the config's
chunks give in training and denoising. `clean_copy` repeats the full frames, for teacher forcing.
"""

from itertools import accumulate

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

from .common import layout, patch_size

NAMES = Names(__name__, "AnyFlowFARTransformer3DModel", verified="run")

# The model averages cos and sin, and rescales them. Over more patches than this, the average of the
# fastest pair points away from the centre's angle.
_MAX_POOLED = 6


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    fine, coarse = _patches(config)
    if not all(1 <= big // small <= _MAX_POOLED for small, big in zip(fine, coarse, strict=True)):
        raise config.error(
            "compressed_patch_size",
            f"must be 1 to {_MAX_POOLED} times patch_size, or its angles belong to no position.",
        )
    return layout(config)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid, first = inputs.grid(), inputs.integer("start_frame", 0)
    stop = first + grid.frames
    compressed = inputs.integer("compressed_frames", None, maximum=stop)
    if compressed is None:
        compressed = _compressed_frames(config, stop)
    boundary = max(compressed, first)
    fine, coarse = _patches(config)
    builder = AxialBuilder(inputs, axes=3)

    rows, columns = (grid[axis] * fine[axis] // coarse[axis] for axis in (1, 2))
    early = grid._replace(frames=boundary - first, rows=rows, columns=columns)
    if early.size:
        t, h, w = early.indices()
        pooled = [big // small for small, big in zip(fine, coarse, strict=True)]
        centres = [n * i + (n - 1) / 2 for n, i in zip(pooled, (first + t, h, w), strict=True)]
        builder.grid(early, centres, modality=grid.modality)
    late = grid._replace(frames=stop - boundary)
    copies = 2 if inputs.flag("clean_copy", False) else 1
    for _ in range(copies if late.size else 0):
        t, h, w = late.indices()
        builder.grid(late, (boundary + t, h, w), modality=grid.modality)
    return builder.build()


def _patches(config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
    fine = patch_size(config, "patch_size", (1, 2, 2))
    return fine, patch_size(config, "compressed_patch_size", (1, 4, 4))


def _compressed_frames(config: Config, frames: int) -> int:
    chunks = config.integers("chunk_partition", default=(1, 3, 3, 3, 3, 3, 3, 2), minimum=1)
    if frames > sum(chunks):
        raise PromptError(
            f"The video has {frames} frames, but chunk_partition covers {sum(chunks)}. Give the "
            "input compressed_frames."
        )
    begun = [start for start in accumulate(chunks, initial=0) if start < frames]
    return begun[max(len(begun) - config.integer("full_chunk_limit", default=3), 0)]
