"""Finds a layer's step before attention, from how its q, k and v respond to its projections.

Every projection gives +c and -c in turn. So each head is the same, wherever the model cuts it out,
and a rotation leaves its size alone. How that size follows c shows a norm and its eps, and how it
follows the weights shows their offset. Random weights then show the order, and prove the whole.
"""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ropecore_tools.kit.attention_probe import AttentionProbe, Fill, Operands, gradients
from ropecore_tools.kit.rotation import Rotation, channels
from ropecore_tools.kit.step import Step

# Sizes of c. At the first, eps alone decides a norm's output.
_SIZES = _TINY, _, _, _LARGE, _HUGE = 2.0**-20, 2.0**-10, 1.0, 2.0**10, 2.0**20
_REST = "the unrotated part of k"


class _Inexpressible(Exception):
    """No `AttentionSpec` does what the layer does."""


@dataclass
class _Side:
    """What happens to q, k or v. `gain` is a factor beside the norm's and the rotation's."""

    gain: float = 1.0
    norm: dict[str, Any] = field(default_factory=dict)
    offset: float | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


def measure_step(probe: AttentionProbe, rotation: Rotation | None) -> Step | str | None:
    """The step, or why none expresses the layer, or None if it takes no softmax."""
    values = {name: torch.ones(shape, requires_grad=True) for name, shape in probe.shapes.items()}
    if (at_zero := probe.run(torch.zeros, values)) is None:
        return None
    try:
        return _Fit(probe, rotation, at_zero, values).step()
    except _Inexpressible as reason:
        return str(reason)


def stands_still(probe: AttentionProbe) -> bool:
    """Whether equal tokens attend with equal queries, but for their size."""
    values = {name: torch.ones(shape) for name, shape in probe.shapes.items()}
    if (found := probe.run(_noise, values)) is None:
        return False
    q = found.sides["q"].detach().flatten(1)
    q = q / _rms(q)[:, None]
    return _close(q, q[0])


def fingerprint(probe: AttentionProbe) -> object:
    """Layers with the same one take the same step."""
    values = {name: _random(shape) for name, shape in probe.shapes.items()}
    found = [probe.run(_alternating(size), values) for size in (_TINY, _HUGE)]
    sides = [x.detach().numpy().tobytes() for each in found if each for x in each.sides.values()]
    return *probe.shapes.items(), found[0] and found[0].scale, *sides


class _Fit:
    def __init__(
        self,
        probe: AttentionProbe,
        rotation: Rotation | None,
        at_zero: Operands,
        values: dict[str, Tensor],
    ) -> None:
        self.probe, self.rotation, self.is_latent = probe, rotation, at_zero.is_latent
        self.at_zero = at_zero = at_zero._replace(sides=self._parted(at_zero.sides))
        self.runs: dict[tuple[float, float], dict[str, Tensor]] = {}
        # With projections of zero, only a bias moves the result.
        self.roles: dict[str, dict[str, list[str]]] = {side: {} for side in at_zero.sides}
        for side, x in at_zero.sides.items():
            for name, slope in zip(values, gradients(x, [*values.values()]), strict=True):
                if slope is not None:
                    role = "bias" if slope.nan_to_num().any() else "weight"
                    self.roles[side].setdefault(role, []).append(name)
        self.biases = {name for roles in self.roles.values() for name in roles.get("bias", ())}
        self.clip = self._clip()
        self.large = min(self.clip or _LARGE, _LARGE)

    def step(self) -> Step:
        q, k, v = (self._side(side) for side in "qkv")
        self._check_tokens()
        if q.norm and k.norm and (q.norm | _known(k.norm)) != (k.norm | _known(q.norm)):
            raise _Inexpressible(f"q has the norm {q.norm}, and k has {k.norm}")
        if _REST in self.roles and (
            (rest := self._side(_REST)).norm or not _close(rest.gain, k.gain)
        ):
            raise _Inexpressible(f"{_REST} has a norm or a factor of its own")
        if len(offsets := {q.offset, k.offset} - {None}) > 1:
            raise _Inexpressible("the weights of q's and k's norms have different offsets")
        norm = _known(k.norm) | _known(q.norm)
        if norm and not (q.norm and k.norm):
            norm["only"] = "q" if q.norm else "k"
        # Without a rotation to say so, no part of a latent head is the rotary's.
        is_plain = not (self.rotation or self.is_latent)
        scale = float(f"{self.at_zero.scale * q.gain * k.gain:.7g}")
        return Step(
            head_dim=self.at_zero.sides["q"].shape[-1] if is_plain else None,
            softmax_scale=None if self.probe.is_indexer else scale,  # It moves no ranking.
            weight_offset=next(iter(offsets), None) or 0.0,
            shapes=q.shapes | k.shapes,
            v_norm_eps=v.norm.get("eps"),
            clip=self.clip,
            **norm,
        )

    def _run(self, fill: Fill, values: dict[str, Tensor] | float = 1.0) -> dict[str, Tensor]:
        if not isinstance(values, dict):
            levels = {name: values * (name not in self.biases) for name in self.probe.shapes}
            values = {name: torch.full(self.probe.shapes[name], x) for name, x in levels.items()}
        if (found := self.probe.run(fill, values)) is None:
            raise _Inexpressible("whether it attends depends on its input")
        return {side: x.detach().double() for side, x in self._parted(found.sides).items()}

    def _parted(self, sides: dict[str, Tensor]) -> dict[str, Tensor]:
        """A latent head ends in the rotary's channels, and the step acts on those alone."""
        if not (self.is_latent and self.rotation and sides["k"].shape[-1] > self.rotation.head_dim):
            return sides
        rest, own = sides["k"].tensor_split([-self.rotation.head_dim], dim=-1)
        return sides | {"k": own, _REST: rest}

    def _at(self, side: str, size: float, weight: float = 1.0) -> Tensor:
        if (size, weight) not in self.runs:
            self.runs[size, weight] = self._run(_alternating(size), weight)
        return self.runs[size, weight][side]

    def _size(self, side: str, size: float, weight: float = 1.0) -> float:
        return float(_rms(self._at(side, size, weight)[0].flatten()))

    def _clip(self) -> float | None:
        bound = self._size("v", _HUGE) if "v" in self.roles else _HUGE
        if 0 < bound < _HUGE / 2 and _close(self._size("v", bound / 2), bound / 2):
            return float(f"{bound:.6g}") if _close(self._size("v", bound), bound) else None
        return None

    def _side(self, side: str) -> _Side:
        if side not in self.roles or self._size(side, _TINY) == self._size(side, _HUGE) == 0:
            return _Side()  # It comes from another layer.
        low, high = self._size(side, _TINY), self._size(side, self.large)
        ratio = (high / low) ** 2 if low else math.inf
        is_linear = _close(ratio, (self.large / _TINY) ** 2)
        eps = None if is_linear else (ratio - 1) / (_TINY**-2 - ratio / self.large**2)
        if (eps is None and self.roles[side]) or (eps is not None and not eps > -1e-15):
            raise _Inexpressible(f"{side} has learned factors, or is neither linear nor normalised")
        gain = high / self._curve(self.large, eps)
        # A query scale follows the position, and stays apart.
        by_token = _rms(self._at(side, self.large).flatten(1))[:, None] / high if side == "q" else 1
        is_even = _close(_rms(self._at(side, self.large)), high * by_token)
        first = ((_rms(self._at(side, c)[0]), gain * self._curve(c, eps)) for c in _SIZES)
        if not (is_even and all(_close(*both) for both in first)):
            raise _Inexpressible(f"{side} goes through more than a clip, a norm and a rotation")
        scales = self._scales(side)
        found = _Side(gain / float(_rms(scales)))
        if eps is not None:
            found = self._norm(side, max(eps, 0.0), gain, scales, by_token)
        if side == "v":
            self._check_v(found)
        return found

    def _curve(self, size: float, eps: float | None) -> float:
        size = min(size, self.clip or size)
        return size if eps is None else size / math.sqrt(size**2 + eps)

    def _scales(self, side: str) -> Tensor:
        """The rotation's factor on each channel. Latent heads rotate their last ones."""
        scales = torch.ones(self.at_zero.sides[side].shape[-1], dtype=torch.float64)
        if self.rotation and side in ("q", "k"):
            own = torch.tensor(channels(self.rotation).scale)[-len(scales) :]
            scales[-len(own) :] = own
        return scales

    def _norm(self, side: str, eps: float, gain: float, scales: Tensor, by_token: Any) -> _Side:
        size, spread, found = len(scales), float(_rms(scales)), _Side(gain)
        if side != "v" and self.rotation and size != self.rotation.head_dim:
            raise _Inexpressible(f"the norm of {side} spans more than the rotary's heads")
        # One channel in each head. A norm of a part of the head leaves the other parts at zero.
        spike = self._run(lambda width: self.large * (torch.arange(width) % size == 0))[side][0]
        least = gain * self._curve(self.large / size**0.5, eps) * float(scales.min()) / spread
        if _rms(spike.flatten()) < 0.9 * least:
            raise _Inexpressible(f"the norm of {side} spans less than a head")
        if "weight" in self.roles[side]:
            found.gain = self._size(side, self.large, 2.0) / self._curve(self.large, eps) - gain
            found.offset = round(gain / found.gain - 1, 3) + 0.0 if found.gain else math.nan
        level = self._run(lambda width: torch.full((width,), self.large))[side]
        is_centered = bool((level.mean((1, 2)).abs() < 1e-4 * gain).all())
        uneven = _rms(self._run(_uneven(self.large, size))[side][0])
        heads = self._run(_noise)[side][0]
        # One head cannot tell, however often it is repeated.
        across = None if (heads == heads[0]).all() else not _close(uneven, uneven[0], 1e-2)
        if self.roles[side]:
            after = self._order(side, eps, found, scales, by_token)
        elif is_centered and self.rotation:
            after = bool(level.abs().max() > 1e-3 * gain)
        else:  # Such a norm and a rotation commute, but for the rotation's scale.
            after = None if _close(spread, 1) else _close(gain, 1)
        found.gain /= 1 if after else spread
        eps = float(f"{eps * (spread**2 if after else 1):.4g}")
        kind = "layer" if is_centered else "rms"
        found.norm = {"norm": kind, "eps": eps, "across_heads": across, "after_rotation": after}
        return found

    def _order(
        self, side: str, eps: float, found: _Side, scales: Tensor, by_token: Any
    ) -> bool | None:
        """Whether the weights come after the rotation, or None if that makes no difference."""
        heads, size = self.at_zero.sides[side].shape[1:]
        # Large, so that a clip after the norm shows.
        shapes = enumerate(self.probe.shapes.items())
        values = {name: _random(shape, seed) * _LARGE for seed, (name, shape) in shapes}
        offset, parts = found.offset or 0.0, {"weight": torch.ones(1), "bias": torch.zeros(1)}
        for role, names in self.roles[side].items():
            rows = torch.cat([values[name].flatten() for name in names]).double()
            count = len(rows) // size
            if len(rows) % size or heads % count:
                raise _Inexpressible(f"{' and '.join(names[:2])} do not fit the heads of {side}")
            shape = self.probe.shapes[names[0]] if len(names) == 1 else (count, size)
            found.shapes[f"{side}_{role}"] = shape
            parts[role] = rows.view(count, size).repeat_interleave(heads // count, 0)
        weight, bias = parts["weight"] + offset, parts["bias"]
        got = self._run(_alternating(self.large), values)[side]
        plain = self._at(side, self.large) / (1 + offset)
        is_after = _close(got, plain * weight + found.gain * bias)
        normed = _alternating(self._curve(self.large, eps))(size) * weight + bias
        is_before = _close(_rms(got), _rms(normed * scales) * found.gain / _rms(scales) * by_token)
        if not (is_after or is_before):
            names = [name for each in self.roles[side].values() for name in each]
            raise _Inexpressible(f"{' and '.join(names[:2])} do not act on {side} as one norm's do")
        return None if is_after and is_before else is_after

    def _check_tokens(self) -> None:
        """Equal tokens hide a shift or a mean along the sequence, but their gradients show it."""
        found = self.probe.run(_noise, {n: _random(s) for n, s in self.probe.shapes.items()})
        assert found
        for side, x in found.sides.items():
            # One head at a time, since windows stand side by side as heads do.
            for token, head in product((0, len(x) - 1), (0, -1)):
                slopes = gradients(x[token, head] * _noise(x.shape[2]).flip(0), found.projections)
                for slope in (each for each in slopes if each is not None):
                    rows = slope.nan_to_num().any(1).nonzero().tolist()
                    # Joint attention puts the tokens of several projections in one row.
                    if rows[1:] or (rows and len(slope) == len(x) and rows != [[token]]):
                        raise _Inexpressible(f"{side} of one token depends on other tokens")

    def _check_v(self, v: _Side) -> None:
        got = self._at("v", self.large)
        if not _close(got.abs(), self._curve(self.large, v.norm.get("eps"))):
            raise _Inexpressible("v is scaled or rotated")
        if v.norm.get("norm") == "layer" or v.norm.get("across_heads") or "v_bias" in v.shapes:
            raise _Inexpressible("the norm of v is no RMS norm of each head")


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value is not None}


def _alternating(size: float) -> Fill:
    return lambda width: size * (1 - 2.0 * (torch.arange(width) % 2))


def _uneven(size: float, head_dim: int) -> Fill:
    """Each head has another size."""
    return lambda width: _alternating(size)(width) / (1 + torch.arange(width) // head_dim % 7)


def _noise(width: int) -> Tensor:
    return _random((width,))


def _random(shape: tuple[int, ...], seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _rms(x: Tensor) -> Tensor:
    return x.square().mean(-1).sqrt()


def _close(got: Any, want: Any, tolerance: float = 1e-4) -> bool:
    got, want = (torch.as_tensor(x, dtype=torch.float64) for x in (got, want))
    return bool((got - want).abs().max() <= tolerance * want.abs().max())
