"""Finds where two models' layers rotate differently."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ropecore.spec import RotarySpec, pair_channels
from ropecore_tools.cli.layers import layer_names, layer_types, layers_by_spec, query_scale
from ropecore_tools.cli.output import ranges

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
    keys: Sequence[str] = ()
    """The config keys behind it."""
    specs: tuple[str | None, str | None] = (None, None)


class _Field(NamedTuple):
    what: str
    a: object
    b: object
    detail: str | None = None

    def at(self, length: int) -> _Field:
        when = f"in a sequence of {length} tokens" if length > 2 else None
        return self._replace(detail=", ".join(filter(None, (self.detail, when))) or None)


def compare_layers(a: Model, b: Model) -> Iterator[Difference]:
    """Layers are matched by index, whatever their specs are called, and other specs by name."""
    most = max(len(a.layers or ()), len(b.layers or ()), 1)
    names_a, names_b = layer_types(a, most), layer_types(b, most)
    groups: dict[tuple[str | None, str | None], list[int]] = {}
    for index, names in enumerate(zip(names_a, names_b, strict=False)):
        groups.setdefault(names, []).append(index)
    for (name_a, name_b), layers in groups.items():
        fields = list(_compare(_named(a, name_a), _named(b, name_b)))
        if (scales := [query_scale(a, name_a), query_scale(b, name_b)])[0] != scales[1]:
            fields.append(_Field("query scale", *scales))
        for field in fields:
            yield Difference(where(layers, len(groups)), *field, specs=(name_a, name_b))

    if len(names_a) != len(names_b) and not (_uniform(a) and _uniform(b)):
        extra = range(min(len(names_a), len(names_b)), most)
        yield Difference(f"layers {ranges(extra)}", "layer count", len(names_a), len(names_b))

    unused = {name for m in (a, b) for name, layers in layers_by_spec(m).items() if not layers}
    for name in sorted(unused):
        for field in _compare(_named(a, name), _named(b, name)):
            yield Difference(f"spec {name}", *field, specs=(name, name))


def where(layers: Sequence[int], groups: int) -> str:
    return "all layers" if groups == 1 else f"layers {ranges(layers)}"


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
        for field in compare_fixed(a.at_length(length), b.at_length(length)):
            if field.what not in seen:
                seen.add(field.what)
                yield field.at(length)


def _telling_lengths(a: RotarySpec, b: RotarySpec) -> list[int]:
    """Specs that agree at both ends of each stretch between two thresholds agree at all lengths."""
    thresholds = [step.above for spec in (a, b) for step in spec.steps]
    thresholds += [spec.dynamic_ntk.trained_length for spec in (a, b) if spec.dynamic_ntk]
    ends = {length for above in thresholds for length in (above, above + 1, 2 * above + 2)}
    return sorted((ends | {1}) - {0})


def compare_fixed(a: RotarySpec, b: RotarySpec, tolerance: float = TOLERANCE) -> Iterator[_Field]:
    """The fields in which two specs differ that do not follow the length."""
    same = partial(math.isclose, rel_tol=tolerance)
    if not same(a.softmax_factor, b.softmax_factor):
        yield _Field("softmax_factor", a.softmax_factor, b.softmax_factor)
    if a.head_dim == b.head_dim and (a == b or all(map(same, _action(a), _action(b)))):
        return
    for name in ("head_dim", "rotary_dim", "offset", "pairing", "blocks", "scale"):
        mine, theirs = getattr(a, name), getattr(b, name)
        if not same(mine, theirs) if name == "scale" else mine != theirs:
            yield _Field(name, mine, theirs)
    for name in ("inv_freq", "second_inv_freq", "axes", "second_axes"):
        if a.rotary_dim != b.rotary_dim or not (getattr(a, name) or getattr(b, name)):
            continue
        first = name.removeprefix("second_")
        mine, theirs = (getattr(spec, name) or getattr(spec, first) for spec in (a, b))
        if pairs := [pair for pair in range(len(mine)) if not same(mine[pair], theirs[pair])]:
            others = f" (pairs {ranges(pairs)} differ)" if len(pairs) > 1 else ""
            yield _Field(name, mine[pairs[0]], theirs[pairs[0]], f"at pair {pairs[0]}{others}")


def _action(spec: RotarySpec) -> list[float]:
    """Each channel's scale, frequency, partner and axis. Unlike specs may have one action."""
    actions = [(1.0, 0.0, 0, 0)] * spec.head_dim
    first, second = pair_channels(spec)
    for own, other, sign in ((first, second, -1), (second, first, 1)):
        for channel, axis, f, partner in zip(*own, other.indices, strict=True):
            actions[channel] = (spec.scale, sign * f, partner, axis) if f else (spec.scale, 0, 0, 0)
    return [value for action in actions for value in action]
