"""Measures a function that rotates q: its numbers, or sums of what it does to a grid's tokens.

A rotation is linear, and mixes each channel with one other. So heads of zeros and ones, in the
patterns of the bits of the channels' indices, show each channel's partner, cosine and sine. A sine
then stands alone, and is as exact for a slow pair as for a fast one.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ropecore.errors import ConfigError
from ropecore.positions.arrays import Array
from ropecore_tools.kit.rotation import Channels, Rotation, channels

# The most sums that one call of an axial model keeps, for tokens and for channels.
_MOST_SUMS = 96
# The error of a float32 angle, relative to its size, with room for several roundings.
_ANGLE_ERROR = 1e-5
# Past this position that room would hide a step of one, so only a few roundings are allowed.
_NEARBY, _FAR_ERROR = 1024, 5e-7
_NO_ROTATION = "The reference's function is no rotation that a spec can express"


class Sums(NamedTuple):
    """Weighted sums over the tokens' rotations, which change if any angle does."""

    tokens: int
    distances: list[int]
    """How far apart the channels of a pair are."""
    by_token: Array
    by_channel: Array


def measured(
    rotate: Callable[[torch.Tensor, torch.Tensor], Any],
    head_dim: int,
    *,
    axes: int = 1,
    softmax_factor: float = 1.0,
) -> Callable[[int], Rotation]:
    """The layer that `rotate(q, positions)` is, for a `Reference`.

    `q` is `[tokens, heads, head_dim]` in float32, and the result has its shape. `positions` is
    int64 `[tokens]`, or `[axes, tokens]` for several axes. The result may reorder the channels.
    """

    def at_length(length: int) -> Rotation:
        further = np.minimum(np.arange(axes)[:, None] * [13, 3] + [7, 41], length - 1)
        columns = np.zeros((axes, 1)), np.eye(axes), further, np.full((axes, 1), length - 1)
        positions = np.concatenate(columns, axis=1).astype(np.int64)
        heads = _heads(head_dim)
        q = torch.tensor(heads, dtype=torch.float32).repeat(positions.shape[1], 1, 1)
        out = _result(rotate(q, torch.tensor(positions if axes > 1 else positions[0])), heads)
        out = _in_order(out)
        partner, cos, sin = _coefficients(out[1 : axes + 1])
        axis, each = np.abs(sin).argmax(axis=0), np.arange(head_dim)
        frequency = np.arctan2(sin[axis, each], cos[axis, each])
        rotation = _fit(Channels(partner, axis, frequency, out[0, 0]), softmax_factor)
        found = channels(rotation)
        allowed = 1e-4 + _ANGLE_ERROR * np.abs(found.angles(positions))[:, None] * found.scale
        if not (np.abs(found.rotate(heads[None], positions) - out) <= allowed).all():
            raise ConfigError(f"{_NO_ROTATION}: its angles do not follow one position each.")
        return rotation

    return at_length


def measured_sums(rotate: Callable[[torch.Tensor], Any], head_dim: int) -> Sums:
    """The sums for a function from `q [1, heads, head_dim]` to `[tokens, heads, head_dim]`."""
    heads, out = _heads(head_dim), _turned(rotate, head_dim)
    partner, cos, sin = _coefficients(out)
    rebuilt = cos[:, None] * heads + sin[:, None] * heads[:, partner]
    if not np.allclose(rebuilt, out, atol=1e-4):
        raise ConfigError(f"{_NO_ROTATION}: it mixes more than two channels, or reorders them.")
    return _sums(partner, cos, sin)


def measured_scale(rotate: Callable[[torch.Tensor], Any], head_dim: int) -> Rotation:
    """A rotation that scales the same channels as such a function does, and by as much."""
    _, cos, sin = _coefficients(_turned(rotate, head_dim))
    sizes = np.hypot(cos[0], sin[0])
    if not len(scaled := (np.abs(sizes - 1) > 1e-5).nonzero()[0]):
        return Rotation(head_dim, [1.0])
    return Rotation(head_dim, [1.0] * (len(scaled) // 2), scale=sizes[scaled[0]], offset=scaled[0])


def expected_sums(found: Channels, positions: Any) -> tuple[Sums, Array, Array]:
    """The sums for these numbers, and how far float32 code may be off, by token and by channel."""
    angles = found.angles(positions)
    partner = np.where(angles.any(axis=0), found.partner, np.arange(len(found.partner)))
    sums = _sums(partner, found.scale * np.cos(angles), found.scale * np.sin(angles))
    # Centered positions carry the error of their neighbours, but a far token loosens only itself.
    sizes = np.abs(angles)
    nearby = np.minimum(sizes.max(axis=0), _NEARBY * np.abs(found.frequency))
    errors = found.scale * (_FAR_ERROR * sizes + _ANGLE_ERROR * nearby)
    starts = np.arange(0, len(angles), token_stride(len(angles)))
    by_token = np.add.reduceat(1e-4 + np.linalg.norm(errors, axis=1), starts)
    return sums, by_token, 1e-12 + errors.mean(axis=0)[:: channel_stride(len(partner))]


def token_stride(tokens: int) -> int:
    """How many neighbouring tokens share a sum."""
    return -(-tokens // _MOST_SUMS)


def channel_stride(head_dim: int) -> int:
    """Every this many channels one has a sum. It is odd, to meet both channels of a pair."""
    return head_dim // (_MOST_SUMS + 33) | 1


def _sums(partner: Array, cos: Array, sin: Array) -> Sums:
    tokens, size = sin.shape
    each = np.arange(size)
    # Stored vectors depend on these weights. They are positive for the channels' sums, so that
    # small angles add up, and differ from token to token, so that order counts.
    weights = 1 + 0.5 * np.sin(1 + 2.3 * np.arange(tokens))
    by_token = (cos @ np.sin(1 + 0.37 * each**2) + sin @ np.cos(2 + 0.71 * each**2)) * weights
    return Sums(
        tokens,
        sorted(set(np.abs(partner - each).tolist()) - {0}),
        np.add.reduceat(by_token, np.arange(0, tokens, token_stride(tokens))),
        (weights @ sin / tokens)[:: channel_stride(size)],
    )


@lru_cache(maxsize=64)
def _heads(head_dim: int) -> Array:
    """All ones, then each bit of the channel's index, then each bit's opposite."""
    bits = np.arange(head_dim) >> np.arange((head_dim - 1).bit_length())[:, None] & 1
    return np.concatenate([np.ones((1, head_dim)), bits, 1 - bits])


def _turned(rotate: Callable[[torch.Tensor], Any], head_dim: int) -> Array:
    heads = _heads(head_dim)
    return _result(rotate(torch.tensor(heads, dtype=torch.float32)[None]), heads)


def _result(value: Any, heads: Array) -> Array:
    out: Array = torch.as_tensor(value).detach().double().numpy()
    if out.ndim != 3 or out.shape[1:] != heads.shape or not np.isfinite(out).all():
        raise ConfigError(
            f"The reference's function gave the shape {list(out.shape)}; it must give finite "
            f"numbers, [tokens, {len(heads)} heads, {heads.shape[1]}]."
        )
    return out


def _in_order(out: Array) -> Array:
    """Undo a reordering of the channels, which the first token shows: it is at position 0."""
    bits = out[0, 1 : 1 + out.shape[1] // 2] != 0
    origins = (1 << np.arange(len(bits))) @ bits
    if sorted(origins) != list(range(len(origins))):
        raise ConfigError(f"{_NO_ROTATION}: it mixes channels at position 0.")
    return out[..., np.argsort(origins)]


def _coefficients(out: Array) -> tuple[Array, Array, Array]:
    """Each channel's partner, and what it takes of itself and of that: `[tokens, channels]`."""
    heads, each = _heads(out.shape[-1]), np.arange(out.shape[-1])
    without_own = out * (1 - heads)
    strength = np.abs(without_own).max(axis=0)
    # A head that lacks the channel gives it something only if the partner differs in that bit.
    differs = (strength[1:] > 0.5 * strength.max(axis=0)).reshape(2, -1, len(each)).any(axis=0)
    partner = np.minimum(each ^ (1 << np.arange(len(differs))) @ differs, len(each) - 1)
    sin = without_own[:, strength.argmax(axis=0), each]
    return partner, out[:, 0] - sin, sin


def _fit(found: Channels, softmax_factor: float) -> Rotation:
    """The fields that describe these channels."""
    size = len(found.partner)
    distances = np.abs(found.partner - np.arange(size))
    if not (distance := int(distances.max())):
        raise ConfigError("The reference's function rotates nothing. Give None for such a layer.")
    changed = ((distances > 0) | (found.scale != 1)).nonzero()[0]
    # Pairs that stand still may lie before the first channel that changes.
    for offset in range(changed[0], max(changed[0] - distance, -1), -1):
        blocks = (changed[-1] - offset) // (2 * distance) + 1
        first = (offset + 2 * distance * np.arange(blocks)[:, None] + np.arange(distance)).ravel()
        if (second := first + distance)[-1] >= size:
            continue
        frequency, axis = found.frequency, found.axis
        is_turn = np.allclose(frequency[second], -frequency[first], rtol=1e-6, atol=0)
        rotation = Rotation(
            size,
            (0 - frequency[first]).tolist(),
            pairing="adjacent" if distance == 1 else "half",
            axes=axis[first].tolist(),
            scale=found.scale[changed[0]],
            softmax_factor=softmax_factor,
            offset=offset,
            blocks=1 if distance == 1 else blocks,
            second_axes=None if (axis[second] == axis[first]).all() else axis[second].tolist(),
            second_inv_freq=None if is_turn else frequency[second].tolist(),
        )
        if (channels(rotation).partner == found.partner).all():
            return rotation
    raise ConfigError(f"{_NO_ROTATION}: its pairs are neither adjacent nor halves.")
