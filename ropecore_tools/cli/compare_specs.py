"""Finds where two models' layers differ: in their specs, their query scales and their steps."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ropecore import compare
from ropecore.model import Model
from ropecore_tools.cli.layers import (
    layer_names,
    layer_types,
    layers_by_spec,
    query_scale,
    step_facts,
)
from ropecore_tools.cli.output import ranges

_WHOLE = ("refused", "softmax")
_OUTLINE = (*_WHOLE, "softmax_scale", "clip", "v_norm_eps", "norm")

Names = tuple[str | None, str | None]


class Difference(NamedTuple):
    where: str
    what: str
    a: object
    b: object
    detail: str | None = None
    keys: Sequence[str] = ()
    """The config keys behind it."""
    specs: Names = (None, None)


def compare_layers(a: Model, b: Model) -> Iterator[Difference]:
    """Layers are matched by index, whatever their specs are called, and other specs by name."""
    groups = compare.layers_by_names(a._layout, b._layout)
    places = {names: where(layers, len(groups)) for names, layers in groups.items()}
    for names, place in [*places.items(), *(((n, n), f"spec {n}") for n in _unused(a, b))]:
        for found in compare.differences(a.specs.get(names[0] or ""), b.specs.get(names[1] or "")):
            yield worded(found, place, names)
        if (mine := query_scale(a, names[0])) != (theirs := query_scale(b, names[1])):
            yield Difference(place, "query scale", mine, theirs, specs=names)

    most = max(len(a.layers or ()), len(b.layers or ()), 1)
    counts = len(layer_types(a, most)), len(layer_types(b, most))
    if counts[0] != counts[1] and not (_uniform(a) and _uniform(b)):
        yield Difference(f"layers {ranges(range(min(counts), most))}", "layer count", *counts)


def compare_steps(a: Model, b: Model) -> Iterator[Difference]:
    """A step that one side refuses cannot be compared, and gives the difference "refused"."""
    groups = compare.layers_by_names(a._layout, b._layout)
    places: list[tuple[Any, Names]] = [(i, names) for names in groups for i in groups[names]]
    found: dict[Difference, list[Any]] = {}
    for layer, names in [*places, *((n, (n, n)) for n in _unused(a, b))]:
        mine, theirs = step_facts(a, layer), step_facts(b, layer)
        if ("norm" in mine) != ("norm" in theirs):  # The rest of it goes without saying.
            mine, theirs = ({k: v for k, v in f.items() if k in _OUTLINE} for f in (mine, theirs))
        both = mine | theirs
        for what in [key for key in _WHOLE if key in both][:1] or both:
            x, y = mine.get(what), theirs.get(what)
            is_close = isinstance(x, float) and isinstance(y, float) and math.isclose(x, y)
            if x != y and not is_close and (what != "head_dim" or (x and y)):
                place = f"spec {layer}" if isinstance(layer, str) else ""
                found.setdefault(Difference(place, what, x, y, specs=names), []).append(layer)
    for each, layers in found.items():
        yield each._replace(where=each.where or where(layers, 1 + (len(layers) < len(places))))


def worded(found: compare.Difference, place: str, names: Names) -> Difference:
    others = f" (pairs {ranges(found.pairs)} differ)" if len(found.pairs) > 1 else ""
    details = [f"at pair {found.pairs[0]}{others}"] if found.pairs else []
    details += [f"in a sequence of {found.length} tokens"] if found.length else []
    return Difference(place, *found[:3], ", ".join(details) or None, specs=names)


def where(layers: Sequence[int], groups: int) -> str:
    return "all layers" if groups == 1 else f"layers {ranges(layers)}"


def _unused(*models: Model) -> list[str]:
    return sorted({name for m in models for name, used in layers_by_spec(m).items() if not used})


def _uniform(model: Model) -> bool:
    return len({model.specs.get(name or "") for name in set(layer_names(model))}) == 1
