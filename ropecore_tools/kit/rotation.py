"""`Rotation`: a layer's numbers as a reference states them, and what they do to each channel."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ropecore.positions.arrays import Array
from ropecore.spec import Pairing, RotarySpec

# The lengths at which a rotation is compared: before any scaling sets in, and past all of them.
SHORT, LONG = 2, 2**21


@dataclass(frozen=True)
class Rotation:
    """One layer's rotation. The fields mean what those of `RotarySpec` do, and take arrays too."""

    head_dim: int
    inv_freq: Sequence[float]
    _: KW_ONLY
    pairing: Pairing = "half"
    axes: Sequence[int] | None = None
    scale: float = 1.0
    softmax_factor: float = 1.0
    offset: int = 0
    blocks: int = 1
    second_axes: Sequence[int] | None = None
    second_inv_freq: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # Arrays and tensors become plain values.
            value = value.tolist() if hasattr(value, "tolist") else value
            is_list = isinstance(value, Sequence) and not isinstance(value, str)
            vars(self)[name] = tuple(np.asarray(value).tolist()) if is_list else value
        self.spec()

    def spec(self) -> RotarySpec:
        return RotarySpec(**{name: v for name, v in vars(self).items() if v is not None})

    def rotate(self, q: Any, positions: Any) -> Array:
        """`q [tokens or 1, heads, head_dim]` at `positions [axes, tokens]`, in float64."""
        return channels(self).rotate(np.asarray(q, np.float64), positions)


class Channels(NamedTuple):
    """A rotation in a form that has one spelling: an array of each fact, over the channels.

    Channel `c` becomes `scale * (x[c] * cos(angle) + x[partner] * sin(angle))`, where `angle` is
    `position[axis] * frequency`. A pair's first channel has the negative frequency. A channel that
    does not rotate is its own partner, on axis 0.
    """

    partner: Array
    axis: Array
    frequency: Array
    scale: Array

    def angles(self, positions: Any) -> Array:
        """`[tokens, channels]`."""
        angles: Array = np.atleast_2d(np.asarray(positions, np.float64))[self.axis].T
        return angles * self.frequency

    def rotate(self, q: Array, positions: Any) -> Array:
        angles = self.angles(positions)[:, None]
        rotated: Array = self.scale * (q * np.cos(angles) + q[..., self.partner] * np.sin(angles))
        return rotated


@lru_cache(maxsize=256)
def channels(rotation: Rotation | RotarySpec) -> Channels:
    """Written apart from the kernels' own derivation, which it checks."""
    size, pairs = rotation.head_dim, len(rotation.inv_freq)
    distance = 1 if rotation.pairing == "adjacent" else pairs // rotation.blocks
    block, within = np.divmod(np.arange(pairs), distance)
    first = rotation.offset + 2 * distance * block + within
    second = first + distance
    found = Channels(np.arange(size), np.zeros(size, np.int64), np.zeros(size), np.ones(size))
    found.partner[first], found.partner[second] = second, first
    found.axis[first] = rotation.axes or 0
    found.axis[second] = rotation.second_axes or rotation.axes or 0
    found.frequency[first] = np.negative(rotation.inv_freq)
    found.frequency[second] = rotation.second_inv_freq or rotation.inv_freq
    found.scale[first] = found.scale[second] = rotation.scale
    still = (found.frequency == 0).nonzero()[0]
    found.partner[still], found.axis[still] = still, 0
    return found
