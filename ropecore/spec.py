"""`RotarySpec`: everything that a kernel needs to know about one rotation."""

from __future__ import annotations

import dataclasses
import json
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple, NoReturn

from ropecore.errors import ConfigError, check_format, show
from ropecore.limits import MAX_AXES, MAX_HEAD_DIM, MAX_INTEGER

Pairing = Literal["half", "adjacent"]

# The version of the text that pickles and exported programs hold. Format 1 lacks `blocks` and
# `second_inv_freq`, so their defaults read it.
FORMAT = 2


@dataclass(frozen=True)
class LengthStep:
    """The frequencies and scale that take over for sequences longer than `above` tokens."""

    above: int
    inv_freq: Sequence[float]
    scale: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            above=whole("above", self.above, 0, MAX_INTEGER),
            inv_freq=_frequencies(self.inv_freq),
            scale=finite("scale", self.scale),
        )


@dataclass(frozen=True)
class DynamicNTK:
    """A base that grows with the sequence, once that is longer than `trained_length`."""

    trained_length: int
    factor: float

    def __post_init__(self) -> None:
        vars(self).update(
            trained_length=whole("trained_length", self.trained_length, 1, MAX_INTEGER),
            factor=finite("factor", self.factor),
        )


@dataclass(frozen=True)
class ScalingInfo:
    """Where a spec's frequencies came from. It describes, and never changes, a rotation."""

    rope_type: str
    base: float
    factor: float | None = None
    trained_length: int | None = None
    context_length: int | None = None

    def __post_init__(self) -> None:
        for name in ("base", "factor", "context_length"):
            finite(name, getattr(self, name) or 0)


@dataclass(frozen=True, kw_only=True)
class RotarySpec:
    """One rotation, frozen and compared by value.

    Pair `i` turns by `position[axes[i]] * inv_freq[i]`. Its channels are `offset + i` and
    `offset + i + pairs` when `pairing` is "half", and `offset + 2i` and `offset + 2i + 1` when it
    is "adjacent". With `blocks`, the rotated channels are cut into that many equal blocks, and
    half pairs form inside each. With `second_axes` or `second_inv_freq`, a pair's second channel
    takes its angle from that axis or frequency.
    `scale` multiplies cos and sin. `softmax_factor` is for the attention to apply.

    `rotary_dim`, `axes` and `num_axes` follow from the other fields when left out.
    """

    head_dim: int
    inv_freq: Sequence[float]
    rotary_dim: int = 0
    scale: float = 1.0
    softmax_factor: float = 1.0
    pairing: Pairing = "half"
    offset: int = 0
    axes: Sequence[int] = ()
    second_axes: Sequence[int] | None = None
    num_axes: int = 0
    blocks: int = 1
    second_inv_freq: Sequence[float] | None = None
    steps: Sequence[LengthStep] = ()
    dynamic_ntk: DynamicNTK | None = None
    scaling: ScalingInfo | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        inv_freq = _frequencies(self.inv_freq)
        pairs = len(inv_freq)
        head_dim = whole("head_dim", self.head_dim, 2, MAX_HEAD_DIM)
        offset = whole("offset", self.offset, 0, MAX_HEAD_DIM)
        if self.rotary_dim not in (0, 2 * pairs):
            raise ConfigError(
                f"rotary_dim is {show(self.rotary_dim)}, but inv_freq has {pairs} pairs. The "
                "frequencies depend on the width, so build the layer with get_rope(rotary_dim=...)."
            )
        if offset + 2 * pairs > head_dim:
            raise ConfigError(
                f"{2 * pairs} rotated channels at offset {offset} do not fit head_dim {head_dim}."
            )
        if self.pairing not in ("half", "adjacent"):
            raise ConfigError(f"pairing is {show(self.pairing)}; use 'half' or 'adjacent'.")
        steps = _listed("steps", self.steps)
        if not all(isinstance(step, LengthStep) and len(step.inv_freq) == pairs for step in steps):
            raise ConfigError(f"Every step must be a LengthStep with {pairs} frequencies.")
        for name, kind in (("dynamic_ntk", DynamicNTK), ("scaling", ScalingInfo)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise ConfigError(f"{name} is {show(value)}; take it from another spec.")
        vars(self)["steps"] = tuple(sorted(steps, key=lambda step: step.above))
        blocks = whole("blocks", self.blocks, 1, pairs)
        if pairs % blocks:
            raise ConfigError(f"blocks is {blocks}, which does not divide the {pairs} pairs.")
        second_inv_freq = None
        if self.second_inv_freq is not None:
            second_inv_freq = _frequencies(self.second_inv_freq, "second_inv_freq")
            if len(second_inv_freq) != pairs or self.depends_on_length:
                raise ConfigError(
                    f"second_inv_freq needs {pairs} frequencies, as inv_freq has, and a spec that "
                    "does not follow the length."
                )

        axes = second = _axis_map("axes", _listed("axes", self.axes) or (0,) * pairs, pairs)
        if self.second_axes is not None:
            second = _axis_map("second_axes", _listed("second_axes", self.second_axes), pairs)
        used = max(*axes, *second) + 1
        vars(self).update(
            head_dim=head_dim,
            inv_freq=inv_freq,
            rotary_dim=2 * pairs,
            scale=finite("scale", self.scale),
            softmax_factor=finite("softmax_factor", self.softmax_factor),
            offset=offset,
            axes=axes,
            second_axes=None if second == axes else second,
            num_axes=whole("num_axes", self.num_axes or used, used, MAX_AXES),
            blocks=blocks if self.pairing == "half" else 1,
            second_inv_freq=None if second_inv_freq == inv_freq else second_inv_freq,
        )

    @property
    def depends_on_length(self) -> bool:
        """Whether the frequencies follow the length of the sequence."""
        return len(self.steps) > 0 or self.dynamic_ntk is not None

    def at_length(self, length: float) -> RotarySpec:
        """The fixed spec that this one becomes for a sequence of `length` tokens."""
        if not self.depends_on_length:
            return self
        inv_freq, scale, length = self.inv_freq, self.scale, finite("length", length)
        for step in self.steps:
            if length > step.above:
                inv_freq, scale = step.inv_freq, step.scale
        if (ntk := self.dynamic_ntk) and length > ntk.trained_length:
            inv_freq = ntk_stretch(inv_freq, ntk.factor * (length / ntk.trained_length - 1) + 1)
        return self.replace(inv_freq=inv_freq, scale=scale, steps=(), dynamic_ntk=None)

    def replace(self, **changes: Any) -> RotarySpec:
        """A new spec with some fields changed."""
        if "axes" in changes:
            changes.setdefault("num_axes", 0)
        return dataclasses.replace(self, **changes)

    @cached_property
    def _text(self) -> str:
        fields = {"format": FORMAT, **dataclasses.asdict(self)}
        return json.dumps(fields, separators=(",", ":"))

    def __reduce__(self) -> tuple[Callable[[str], RotarySpec], tuple[str]]:
        return decode, (self._text,)


def encode(spec: RotarySpec) -> str:
    """The spec as versioned text: the form in which pickles and torch operators carry it."""
    return spec._text


@lru_cache(maxsize=256)
def decode(text: str) -> RotarySpec:
    """The inverse of `encode`. Stored pickles name this function, so it must stay here."""
    fields = json.loads(text)
    check_format("spec", fields.pop("format"), FORMAT)
    fields["steps"] = [LengthStep(**step) for step in fields["steps"]]
    for name, kind in (("dynamic_ntk", DynamicNTK), ("scaling", ScalingInfo)):
        fields[name] = fields[name] and kind(**fields[name])
    return RotarySpec(**fields)


class PairChannels(NamedTuple):
    """The first or the second channel of every pair."""

    indices: Sequence[int]  # in the head
    axes: Sequence[int]
    inv_freq: Sequence[float]


def pair_channels(spec: RotarySpec) -> tuple[PairChannels, PairChannels]:
    """Where each channel lies, and the axis and the frequency that it follows."""
    pairs = len(spec.inv_freq)
    gap = 1 if spec.pairing == "adjacent" else pairs // spec.blocks
    firsts = tuple(spec.offset + pair // gap * gap + pair for pair in range(pairs))
    return PairChannels(firsts, spec.axes, spec.inv_freq), PairChannels(
        tuple(first + gap for first in firsts),
        spec.second_axes or spec.axes,
        spec.second_inv_freq or spec.inv_freq,
    )


def has_one_angle_per_pair(spec: RotarySpec) -> bool:
    """Whether each pair's matrix is a rotation, apart from the scale."""
    return spec.second_axes is None and spec.second_inv_freq is None


def ntk_stretch(inv_freq: Sequence[float], alpha: float) -> tuple[float, ...]:
    """Raise the base so that the slowest pair slows by `alpha` and the fastest stays as it is."""
    last = max(len(inv_freq) - 1, 1)
    return tuple(f * alpha ** (-i / last) for i, f in enumerate(inv_freq))


def refuse_change(self: object, name: str, value: object = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(
        f"Cannot change {name!r}: a {type(self).__name__} is frozen, because layers share it. "
        "Build a new one with ropecore.get_rope(head_dim=..., rotary_dim=...) or "
        "ropecore.Rotary(spec.replace(...))."
    )


# A frozen dataclass may not define these itself, and its own message gives no remedy.
RotarySpec.__setattr__ = refuse_change  # type: ignore[method-assign]
RotarySpec.__delattr__ = refuse_change  # type: ignore[method-assign]


def whole(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, so that 64.0 from a true division is as good as 64."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and value == int(value)):
        raise ConfigError(f"{name} is {show(value)}; it must be a whole number, {least} to {most}.")
    return int(value)


def finite(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ConfigError(f"{name} holds {show(value)}; it must be a finite number.")
    return number


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    try:
        found = tuple(islice(values, MAX_HEAD_DIM + 1))
    except TypeError:
        raise ConfigError(f"{name} is {show(values)}; it must be a list.") from None
    if len(found) > MAX_HEAD_DIM:
        raise ConfigError(f"{name} has more entries than the limit of {MAX_HEAD_DIM}.")
    return found


def _frequencies(values: Iterable[float], name: str = "inv_freq") -> tuple[float, ...]:
    inv_freq = tuple(finite(name, value) for value in _listed(name, values))
    if not inv_freq:
        raise ConfigError(f"{name} is empty. A layer that rotates nothing has no spec: use None.")
    return inv_freq


def _axis_map(name: str, axes: Sequence[int], pairs: int) -> tuple[int, ...]:
    if len(axes) != pairs:
        raise ConfigError(f"{name} has {len(axes)} entries, but there are {pairs} pairs.")
    return tuple(whole(f"An entry of {name}", axis, 0, MAX_AXES - 1) for axis in axes)
