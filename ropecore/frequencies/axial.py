"""The usual rotation of vision towers and diffusion transformers, and scalings of its axes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ropecore.config.view import Config
from ropecore.errors import ConfigError, show
from ropecore.frequencies.axes import chunked_axes
from ropecore.frequencies.scalings import SCALING_KEYS, SCALINGS, Unscaled
from ropecore.limits import MAX_AXES, MAX_HEAD_DIM
from ropecore.spec import Pairing, RotarySpec, finite, whole

_KEYS = {name: SCALING_KEYS[name] for name in ("linear", "ntk", "yarn")}
_KEYS["riflex"] = ("pair", "frames")


def axial_spec(
    head_dim: int,
    dims: Sequence[int],
    base: float | Sequence[float],
    *,
    pairing: Pairing,
    partial: bool = True,
) -> RotarySpec:
    """A spec with one run of pairs for each axis, whose frequencies start again from 1.

    Axis `a` rotates `dims[a]` channels, and its pair `i` has the frequency
    `base ** (-2 * i / dims[a])`. `base` is one number, or one for each axis. The channels past
    `sum(dims)` do not rotate; `partial=False` is for models in which there may be none.
    """
    head_dim = whole("head_dim", head_dim, 2, MAX_HEAD_DIM)
    if not (_is_list(dims) and 1 <= len(dims) <= MAX_AXES):
        raise ConfigError(f"dims is {show(dims)}; it must list the channels of each axis.")
    widths = [whole("An entry of dims", width, 0, MAX_HEAD_DIM) for width in dims]
    if any(width % 2 for width in widths) or not 0 < sum(widths) <= head_dim:
        raise ConfigError(
            f"The axes have {show(widths)} channels, in a head of {head_dim}. Each number must be "
            "even, and together they must fit the head."
        )
    if not partial and sum(widths) != head_dim:
        raise ConfigError(
            f"The axes have {show(widths)} channels, {sum(widths)} in all, but this model rotates "
            f"its whole head, of {head_dim}."
        )
    bases: Sequence[object] = base if _is_list(base) else [base] * len(widths)  # type: ignore[assignment]
    if len(bases) != len(widths):
        raise ConfigError(f"base has {len(bases)} entries, but there are {len(widths)} axes.")
    return RotarySpec(
        head_dim=head_dim,
        inv_freq=[
            own ** (-channel / width)
            for own, width in zip(map(_base, bases), widths, strict=True)
            for channel in range(0, width, 2)
        ],
        pairing=pairing,
        axes=chunked_axes([width // 2 for width in widths]),
        num_axes=len(widths),
    )


def axis_blocks(scaling: Config) -> list[Config]:
    """The scaling if it names its axes, or else its sections if any of those does."""
    if "axes" in scaling:
        return [scaling]
    is_nested = any(isinstance(each, Config) and "axes" in each for each in scaling.values())
    return [scaling.section(key) for key in scaling] if is_nested else []


def scale_axes(
    specs: Mapping[str, RotarySpec | None], blocks: Sequence[Config]
) -> dict[str, RotarySpec | None]:
    """The specs with each block applied to the axes that it names."""
    rotating = {name: spec for name, spec in specs.items() if spec}
    scaled: set[tuple[str, int]] = set()
    for block in blocks:
        kind = block.string("rope_type", "type")
        if kind not in _KEYS:
            raise block.error("rope_type", f"is {show(kind)}; an axis takes {', '.join(_KEYS)}.")
        for key in sorted(block.keys() - {"rope_type", "type", "axes", "specs", *_KEYS[kind]}):
            block.refuse(key, f"would be ignored: {kind} takes {', '.join(_KEYS[kind])}.")
        is_alike = len(set(specs.values()) - {None}) == 1
        names = block.strings("specs", default=tuple(rotating) if is_alike else ())
        if not names or not rotating.keys() >= set(names):
            raise block.error("specs", f"must list the specs to scale, among {list(rotating)}.")
        if not (axes := block.integers("axes")):
            raise block.error("axes", "is empty; it must list the axes to scale.")
        for name in names:
            for axis in axes:
                if axis not in rotating[name].axes or (name, axis) in scaled:
                    known = f"the spec {show(name)} rotates by {sorted({*rotating[name].axes})}"
                    raise block.error("axes", f"cannot hold {axis}: {known}, each scaled once.")
                scaled.add((name, axis))
                rotating[name] = _scale_axis(rotating[name], axis, kind, block)
    return {**specs, **rotating}


def _scale_axis(spec: RotarySpec, axis: int, kind: str, block: Config) -> RotarySpec:
    # A pair's second channel may have an axis and a frequency of its own.
    inv_freq, pairs = [*spec.inv_freq, *(spec.second_inv_freq or spec.inv_freq)], len(spec.axes)
    places = [
        i for i, own in enumerate((*spec.axes, *(spec.second_axes or spec.axes))) if own == axis
    ]
    old, count, scale = [inv_freq[i] for i in places], len(places) // 2, spec.scale
    if spec.depends_on_length or (kind != "linear" and (spec.second_inv_freq or spec.second_axes)):
        raise block.error("rope_type", f"is {kind!r}, which is not defined for this rotation.")
    if kind == "linear":
        new = [each / block.number("factor") for each in old]
    elif kind == "riflex":  # One pair stays inside a single turn, so the motion does not repeat.
        new = old[:count]
        pair = block.integer("pair", minimum=0, maximum=count - 1)
        new[pair] = 0.9 * math.tau / block.integer("frames")
        new *= 2
    else:
        plain = Unscaled(old[1] ** -count if count > 1 and 0 < old[1] < 1 else 1, count, None)
        if plain.base == 1 or not all(map(math.isclose, old, plain.inv_freq)):
            raise block.error("rope_type", f"is {kind!r}, but axis {axis} has no base of its own.")
        try:
            result = SCALINGS[kind].compute(plain, block)
        except ArithmeticError:
            raise block.error("factor", "is out of range.") from None
        if 1 != scale != result.scale != 1:
            raise block.error("attention_factor", "must be the same for all axes of a head.")
        new, scale = [*result.inv_freq] * 2, scale if result.scale == 1 else result.scale
    for place, value in zip(places, new, strict=True):
        inv_freq[place] = value
    return spec.replace(inv_freq=inv_freq[:pairs], second_inv_freq=inv_freq[pairs:], scale=scale)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _base(value: Any) -> float:
    is_number = isinstance(value, numbers.Real)
    if not (is_number and 1 < value < math.inf):
        raise ConfigError(f"base holds {show(value)}; it must be a finite number above 1.")
    return finite("base", value)
