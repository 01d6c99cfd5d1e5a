"""Each pair's cos and sin in plain torch, exact at any position."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ropecore.kernels.phase import FRACTION_BITS, fixed_point_turns
from ropecore.spec import PairChannels, RotarySpec, has_one_angle_per_pair, pair_channels

# Other devices may lack float64, and take the fixed-point route to the same accuracy.
FLOAT64_DEVICES = ("cpu", "cuda", "meta")


class CosSin(NamedTuple):
    """For the pairs' first channels and for their second, each `[*tokens, pairs]`, scaled."""

    cos_1: Tensor
    sin_1: Tensor
    cos_2: Tensor
    sin_2: Tensor


def pair_cos_sin(
    spec: RotarySpec,
    positions: Tensor,
    dtype: torch.dtype,
    since: Tensor | None = None,
    *,
    float32_trig: bool = False,
) -> CosSin:
    """`positions` are `[*tokens, axes]`. With `since`, the angles count from those positions.

    `float32_trig` takes whole turns off in float64 first, for runtimes with no float64 cos.
    """

    def of(channels: PairChannels) -> tuple[Tensor, Tensor]:
        axes = list(channels.axes)
        start = None if since is None else since[..., axes]
        angles = _angles(positions[..., axes], start, channels.inv_freq)
        if float32_trig:
            turn = angles.new_tensor([math.tau])  # A bare number would be exported as float32.
            angles = (angles - (angles / turn).round() * turn).float()
        return (angles.cos() * spec.scale).to(dtype), (angles.sin() * spec.scale).to(dtype)

    firsts, seconds = pair_channels(spec)
    first = of(firsts)
    return CosSin(*first, *(first if has_one_angle_per_pair(spec) else of(seconds)))


def cos_sin_by_length(
    spec: RotarySpec, positions: Tensor, lengths: Tensor, dtype: torch.dtype
) -> CosSin:
    """Each token with the frequencies of its own length. Reading those waits for a GPU."""
    groups: dict[float, list[int]] = {}
    for token, length in enumerate(lengths.flatten().tolist()):
        groups.setdefault(like_length(spec, length), []).append(token)
    positions = positions.flatten(0, -2)
    values = positions.new_empty((4, len(positions), len(spec.inv_freq)), dtype=dtype)
    for length, own in groups.items():
        values[:, own] = torch.stack(pair_cos_sin(spec.at_length(length), positions[own], dtype))
    return CosSin(*values.unflatten(1, lengths.shape))


def like_length(spec: RotarySpec, length: float) -> float:
    """The one length that stands for all those with these frequencies."""
    if spec.dynamic_ntk and length > spec.dynamic_ntk.trained_length:
        return length
    return min(max([0, *(step.above + 1 for step in spec.steps if length > step.above)]), length)


def _angles(positions: Tensor, since: Tensor | None, inv_freq: Sequence[float]) -> Tensor:
    if positions.device.type in FLOAT64_DEVICES:
        steps = positions.double() if since is None else positions.double() - since.double()
        return steps * steps.new_tensor(inv_freq)
    phase, invalid = _phase(positions, inv_freq)
    if since is not None:
        start, invalid_start = _phase(since, inv_freq)
        phase, invalid = phase - start, invalid + invalid_start
    return (phase >> 32).float() * (math.tau / 2**32) + invalid


def _phase(positions: Tensor, inv_freq: Sequence[float]) -> tuple[Tensor, Tensor | float]:
    """The phases, and a term that is NaN where the position is not finite, and otherwise 0."""

    def times(steps: Tensor, fraction_bits: int) -> Tensor:
        turns = fixed_point_turns(inv_freq, fraction_bits)
        return steps.long() * positions.new_tensor(turns, dtype=torch.int64)

    if not positions.is_floating_point():
        return times(positions, 0), 0.0
    fraction = positions.frac()
    phase = times(positions, 0) + times(fraction * 2.0**FRACTION_BITS, FRACTION_BITS)
    return phase, (fraction * 0).float()
