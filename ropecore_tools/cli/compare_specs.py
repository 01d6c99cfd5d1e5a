"""Finds where two models' layers rotate differently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ropecore.compare import TOLERANCE, differences, layers_by_names
from ropecore.spec import RotarySpec
from ropecore_tools.cli.layers import layer_names, layer_types, layers_by_spec, query_scale
from ropecore_tools.cli.output import ranges

if TYPE_CHECKING:
    from ropecore.model import Model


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


def compare_layers(a: Model, b: Model) -> Iterator[Difference]:
    """Layers are matched by index, whatever their specs are called, and other specs by name."""
    most = max(len(a.layers or ()), len(b.layers or ()), 1)
    names_a, names_b = layer_types(a, most), layer_types(b, most)
    groups = layers_by_names(a._layout, b._layout)
    for (name_a, name_b), layers in groups.items():
        fields = list(compare_specs(_named(a, name_a), _named(b, name_b)))
        if (scales := [query_scale(a, name_a), query_scale(b, name_b)])[0] != scales[1]:
            fields.append(_Field("query scale", *scales))
        for field in fields:
            yield Difference(where(layers, len(groups)), *field, specs=(name_a, name_b))

    if len(names_a) != len(names_b) and not (_uniform(a) and _uniform(b)):
        extra = range(min(len(names_a), len(names_b)), most)
        yield Difference(f"layers {ranges(extra)}", "layer count", len(names_a), len(names_b))

    unused = {name for m in (a, b) for name, layers in layers_by_spec(m).items() if not layers}
    for name in sorted(unused):
        for field in compare_specs(_named(a, name), _named(b, name)):
            yield Difference(f"spec {name}", *field, specs=(name, name))


def where(layers: Sequence[int], groups: int) -> str:
    return "all layers" if groups == 1 else f"layers {ranges(layers)}"


def _named(model: Model, name: str | None) -> RotarySpec | None:
    return None if name is None else model.specs.get(name)


def _uniform(model: Model) -> bool:
    return len({_named(model, name) for name in set(layer_names(model))}) == 1


def compare_specs(
    a: RotarySpec | None, b: RotarySpec | None, tolerance: float = TOLERANCE
) -> Iterator[_Field]:
    for what, mine, theirs, pairs, length, _ in differences(a, b, tolerance):
        others = f" (pairs {ranges(pairs)} differ)" if len(pairs) > 1 else ""
        details = [f"at pair {pairs[0]}{others}"] if pairs else []
        details += [f"in a sequence of {length} tokens"] if length else []
        yield _Field(what, mine, theirs, ", ".join(details) or None)
