"""What the models of this lineage share."""

from collections.abc import Sequence

import numpy as np

from ropecore import Attention, AxialBuilder, Config, RopeLayout, axial_spec

STEP = Attention(norm="rms", eps_key=None)


def layout(config: Config) -> RopeLayout:
    dims = config.integers("axes_dims_rope", default=(16, 56, 56), count=3)
    head_dim = config.integer("attention_head_dim", default=128)
    return RopeLayout.uniform(axial_spec(head_dim, dims, 10_000, pairing="adjacent", partial=False))


def add_centred(builder: AxialBuilder, grid: Sequence[int], plane: int) -> None:
    """An image from `plane` on. Five rows run from -3 to 1, and four from -2 to 1."""
    frames, rows, columns = grid
    t, h, w = np.indices((frames, rows, columns), sparse=True)
    builder.grid(grid, (plane + t, h - (rows + 1) // 2, w - (columns + 1) // 2))


def reach(grid: Sequence[int]) -> int:
    """The first position past a centred image, on both of its axes."""
    return max(grid[1:]) // 2
