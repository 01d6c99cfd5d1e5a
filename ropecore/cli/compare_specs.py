"""Finds where two models' layers rotate differently."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ropecore.cli.layers import layer_names, layers_by_spec
from ropecore.cli.output import ranges
from ropecore.spec import RotarySpec, channels

if TYPE_CHECKING:
    from ropecore.model import Model

# Relative. It forgives float64 rounding, and is under a microradian at a million positions.
TOLERANCE = 1e-13


class Difference(NamedTuple):
    where: str
    what: str
    a: object
    b: object
    detail: str | None = None


class _Field(NamedTuple):
    what: str
    a: object
    b: object
    detail: str | None = None


def compare_layers(a: Model, b: Model) -> Iterator[Difference]:
    """Layers are matched by index, whatever their specs are called, and other specs by name."""
    most = max(len(a.layers or ()), len(b.layers or ()), 1)
    names_a, names_b = layer_names(a, most), layer_names(b, most)
    groups: dict[tuple[str | None, str | None], list[int]] = {}
    for index, names in enumerate(zip(names_a, names_b, strict=False)):
        groups.setdefault(names, []).append(index)
    for (name_a, name_b), layers in groups.items():
        where = "all layers" if len(groups) == 1 else f"layers {ranges(layers)}"
        for field in _compare(_named(a, name_a), _named(b, name_b)):
            yield Difference(where, *field)

    if len(names_a) != len(names_b) and not (_uniform(a) and _uniform(b)):
        extra = range(min(len(names_a), len(names_b)), most)
        yield Difference(f"layers {ranges(extra)}", "layer count", len(names_a), len(names_b))

    unused = {name for m in (a, b) for name, layers in layers_by_spec(m).items() if not layers}
    for name in sorted(unused):
        for field in _compare(_named(a, name), _named(b, name)):
            yield Difference(f"spec {name}", *field)


def _named(model: Model, name: str | None) -> RotarySpec | None:
    return None if name is None else model.specs.get(name)


def _uniform(model: Model) -> bool:
    return len({_named(model, name) for name in set(layer_names(model))}) == 1


def _compare(a: RotarySpec | None, b: RotarySpec | None) -> Iterator[_Field]:
    if a is None or b is None:
        if a is not b:
            yield _Field("rotates", a is not None, b is not None)
        return
    seen = set()
    for length in _telling_lengths(a, b):
        for field in _compare_fixed(a.at_length(length), b.at_length(length)):
            if field.what not in seen:
                seen.add(field.what)
                when = f"in a sequence of {length} tokens" if length > 1 else None
                yield field._replace(detail=", ".join(filter(None, (field.detail, when))) or None)


def _telling_lengths(a: RotarySpec, b: RotarySpec) -> list[int]:
    """Specs that agree at both ends of each stretch between two thresholds agree at all lengths."""
    thresholds = [step.above for spec in (a, b) for step in spec.steps]
    thresholds += [spec.dynamic_ntk.trained_length for spec in (a, b) if spec.dynamic_ntk]
    ends = {length for above in thresholds for length in (above, above + 1, 2 * above + 2)}
    return sorted((ends | {1}) - {0})


def _compare_fixed(a: RotarySpec, b: RotarySpec) -> Iterator[_Field]:
    if not _same(a.softmax_factor, b.softmax_factor):
        yield _Field("softmax_factor", a.softmax_factor, b.softmax_factor)
    if a.head_dim == b.head_dim and all(map(_same, _action(a), _action(b))):
        return
    for name in ("head_dim", "rotary_dim", "offset", "pairing"):
        if getattr(a, name) != getattr(b, name):
            yield _Field(name, getattr(a, name), getattr(b, name))
    if not _same(a.scale, b.scale):
        yield _Field("scale", a.scale, b.scale)
    if a.rotary_dim == b.rotary_dim:
        yield from _per_pair("inv_freq", a.inv_freq, b.inv_freq)
        yield from _per_pair("axes", a.axes, b.axes)
        if a.second_axes or b.second_axes:
            yield from _per_pair("second_axes", a.second_axes or a.axes, b.second_axes or b.axes)


def _action(spec: RotarySpec) -> list[float]:
    """Each channel's scale, frequency, partner and axis. Unlike specs may have one action."""
    actions = [(1.0, 0.0, 0, 0)] * spec.head_dim
    firsts, seconds = (range(spec.head_dim)[part] for part in channels(spec))
    for pair, (f, first, second) in enumerate(zip(spec.inv_freq, firsts, seconds, strict=True)):
        if f:
            actions[first] = (spec.scale, -f, second, spec.axes[pair])
            actions[second] = (spec.scale, f, first, (spec.second_axes or spec.axes)[pair])
        else:
            actions[first] = actions[second] = (spec.scale, 0.0, 0, 0)
    return [value for action in actions for value in action]


def _per_pair(what: str, a: Sequence[float], b: Sequence[float]) -> Iterator[_Field]:
    if pairs := [pair for pair in range(len(a)) if not _same(a[pair], b[pair])]:
        first = pairs[0]
        others = f" (pairs {ranges(pairs)} differ)" if len(pairs) > 1 else ""
        yield _Field(what, a[first], b[first], f"at pair {first}{others}")


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=TOLERANCE)
