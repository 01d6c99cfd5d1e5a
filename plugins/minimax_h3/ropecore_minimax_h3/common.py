"""What the models of this lineage share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ropecore import Attention, Config, RopeLayout, axial_spec, hookimpl, with_attention

_SIDE = 32


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("attention_head_dim", default=128)
    dims = [2 * config.integer("rope_freq_dim", default=16)] * 3
    base = config.number("rope_theta", default=10_000)
    rotation = RopeLayout.uniform(axial_spec(head_dim, dims, base, pairing="half"))
    return with_attention(config, rotation, Attention(norm="rms", eps=1e-05, eps_key="qk_norm_eps"))


def frame(config: Config, grid: Sequence[int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rows `[rows, 1]` and columns `[columns]`, scaled to a square's area, and centred on it."""
    patch = config.integers("patch_size", default=(1, 2, 2), minimum=1, count=3)
    side = math.sqrt(grid[1] * patch[1] * grid[2] * patch[2])
    rows, columns = (
        _SIDE * (0.5 + (np.arange(grid[axis]) - grid[axis] / 2) * patch[axis] / side)
        for axis in (1, 2)
    )
    return rows[:, None], columns
