"""Finds where two specs, or the layers of two models, rotate differently."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from ropecore.errors import ConfigError, show
from ropecore.spec import RotarySpec, pair_channels

# Relative. It forgives float64 rounding, and is under a microradian at a million positions.
TOLERANCE = 1e-13


class Layered(Protocol):
    """A `Model` or a `RopeLayout`."""

    @property
    def specs(self) -> Mapping[str, RotarySpec | None]: ...
    @property
    def layers(self) -> Sequence[str | None] | None: ...


class Difference(NamedTuple):
    """One field of a spec, or "rotates", and its two values. `str` words it."""

    what: str
    a: object
    b: object
    pairs: tuple[int, ...] = ()
    """The pairs that differ. The values are the first one's."""
    length: int | None = None
    """The length of a sequence in which they differ, if they agree in a short one."""
    layers: tuple[int, ...] = ()

    def __str__(self) -> str:
        pair = f" of pair {self.pairs[0]}" if self.pairs else ""
        layer = f" in layer {self.layers[0]}" if self.layers else ""
        length = f" at {self.length} tokens" if self.length else ""
        return f"{self.what}{pair}{layer}{length} is {self.a!r} against {self.b!r}"


def differences(
    a: RotarySpec | Layered | None, b: RotarySpec | Layered | None, tolerance: float = TOLERANCE
) -> list[Difference]:
    """How two specs rotate differently at any length, or two models in the layers that both have.

    None stands for no rotation. Specs that are written differently and act alike do not differ.
    """
    if isinstance(a, RotarySpec | None) and isinstance(b, RotarySpec | None):
        return _between(a, b, tolerance)
    if isinstance(a, RotarySpec | None) or isinstance(b, RotarySpec | None):
        raise ConfigError(f"Cannot compare {show(a)} with {show(b)}. Pass two specs or two models.")
    return [
        found._replace(layers=tuple(layers))
        for (x, y), layers in layers_by_names(a, b).items()
        for found in _between(a.specs.get(x or ""), b.specs.get(y or ""), tolerance)
    ]


def layers_by_names(a: Layered, b: Layered) -> dict[tuple[str | None, str | None], list[int]]:
    """The layers that both have, by the names of their specs in `a` and in `b`."""
    most = max(len(a.layers or ()), len(b.layers or ()), 1)
    mine, theirs = (each.layers or [next(iter(each.specs), None)] * most for each in (a, b))
    groups: dict[tuple[str | None, str | None], list[int]] = {}
    for index, names in enumerate(zip(mine, theirs, strict=False)):
        groups.setdefault(names, []).append(index)
    return groups


def _between(a: RotarySpec | None, b: RotarySpec | None, tolerance: float) -> list[Difference]:
    if a is None or b is None:
        return [] if a is b else [Difference("rotates", a is not None, b is not None)]
    found: dict[str, Difference] = {}
    for length in _telling_lengths(a, b):
        for each in _fixed(a.at_length(length), b.at_length(length), tolerance):
            found.setdefault(each.what, each._replace(length=length if length > 2 else None))
    return list(found.values())


def _telling_lengths(a: RotarySpec, b: RotarySpec) -> list[int]:
    """Specs that agree at both ends of each stretch between two thresholds agree at all lengths."""
    thresholds = [step.above for spec in (a, b) for step in spec.steps]
    thresholds += [spec.dynamic_ntk.trained_length for spec in (a, b) if spec.dynamic_ntk]
    ends = {length for above in thresholds for length in (above, above + 1, 2 * above + 2)}
    return sorted((ends | {1}) - {0})


def _fixed(a: RotarySpec, b: RotarySpec, tolerance: float) -> Iterator[Difference]:
    same = partial(math.isclose, rel_tol=tolerance)
    if not same(a.softmax_factor, b.softmax_factor):
        yield Difference("softmax_factor", a.softmax_factor, b.softmax_factor)
    if a.head_dim == b.head_dim and (a == b or all(map(same, _action(a), _action(b)))):
        return
    for name in ("head_dim", "rotary_dim", "offset", "pairing", "blocks", "scale"):
        mine, theirs = getattr(a, name), getattr(b, name)
        if not same(mine, theirs) if name == "scale" else mine != theirs:
            yield Difference(name, mine, theirs)
    for name in ("inv_freq", "second_inv_freq", "axes", "second_axes"):
        if a.rotary_dim != b.rotary_dim or not (getattr(a, name) or getattr(b, name)):
            continue
        first = name.removeprefix("second_")
        mine, theirs = (getattr(spec, name) or getattr(spec, first) for spec in (a, b))
        if pairs := tuple(i for i in range(len(mine)) if not same(mine[i], theirs[i])):
            yield Difference(name, mine[pairs[0]], theirs[pairs[0]], pairs)


def _action(spec: RotarySpec) -> list[float]:
    """Each channel's scale, frequency, partner and axis."""
    actions = [(1.0, 0.0, 0, 0)] * spec.head_dim
    first, second = pair_channels(spec)
    for own, other, sign in ((first, second, -1), (second, first, 1)):
        for channel, axis, f, partner in zip(*own, other.indices, strict=True):
            actions[channel] = (spec.scale, sign * f, partner, axis) if f else (spec.scale, 0, 0, 0)
    return [value for action in actions for value in action]
