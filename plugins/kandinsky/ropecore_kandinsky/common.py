"""What the models of this lineage share."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Positions,
    PromptError,
    RopeLayout,
    RotarySpec,
    axial_spec,
    with_attention,
)

T = TypeVar("T")

_BASE = 10_000
# Sparse attention takes each frame in squares of this many rows and columns.
_TILE = 8


def layout(config: Config, **specs: RotarySpec) -> RopeLayout:
    step = Attention(norm="rms", eps=2.0**-23, eps_key=None)  # torch's default for float32
    return with_attention(config, RopeLayout(specs), dict.fromkeys(specs, step))


def video_spec(config: Config, default: tuple[int, ...], key: str = "axes_dims") -> RotarySpec:
    dims = three(config, key, config.integers(key, default=default))
    return axial_spec(sum(dims), dims, _BASE, pairing="adjacent")


def line_spec(head_dim: int) -> RotarySpec:
    """For text or audio: one axis over the whole head."""
    return axial_spec(head_dim, [head_dim], _BASE, pairing="adjacent")


def three(config: Config, key: str, values: tuple[T, ...]) -> tuple[T, ...]:
    if len(values) != 3:
        raise config.error(key, f"has {len(values)} entries; it needs frames, rows and columns.")
    return values


def config_scale(config: Config) -> tuple[float, ...]:
    return three(config, "scale_factor", config.numbers("scale_factor", default=(1.0, 2.0, 2.0)))


def input_scale(inputs: AxialInputs, default: Sequence[float]) -> list[float]:
    """The input `scale_factor`, for the models whose pipeline chooses it."""
    scale = np.asarray(inputs.array("scale_factor", default), np.float64)
    if scale.shape != (3,) or (scale <= 0).any():
        raise PromptError("scale_factor must be 3 numbers above 0: for frames, rows and columns.")
    return list(scale)


def add_scaled(
    builder: AxialBuilder,
    grid: Sequence[int],
    scale: Sequence[float],
    first: int,
    strides: Sequence[int] = (1, 1, 1),
    tiled: bool = False,
) -> None:
    """A grid from frame `first` on, with each coordinate divided by its `scale`."""
    if tiled and (grid[1] % _TILE or grid[2] % _TILE):
        raise PromptError(
            f"The grid {list(grid)} must have rows and columns that are multiples of {_TILE}, "
            "because sparse attention takes it in tiles."
        )
    axes = zip(np.indices(grid, sparse=True), (first, 0, 0), strides, scale, strict=True)
    coordinates = [(start + index * stride) / by for index, start, stride, by in axes]
    builder.grid(grid, coordinates, window=_TILE if tiled else None)


def line(inputs: AxialInputs, modality: str) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run(modality, inputs.integer(f"{modality}_length"), step=1)
    return builder.build()
