"""`RopeLayout`: a model's specs, and which layer uses which."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from ropecore.attention import AttentionSpec
from ropecore.config.rope_block import BLOCK_KEYS
from ropecore.config.shape import layer_count
from ropecore.config.view import Config
from ropecore.errors import ConfigError, did_you_mean, show
from ropecore.limits import MAX_LAYERS
from ropecore.query_scale import QueryScale
from ropecore.spec import RotarySpec, whole

UNDESCRIBED = "its plugin does not describe it. `rotary` still gives the rotation."
SpecBuilder = Callable[[Config, str], RotarySpec | None]


@dataclass(frozen=True)
class RopeLayout:
    """What `rope_config` returns.

    `specs` maps a name, usually a layer type, to its spec, or to None for a type with no rotary.
    `layers` gives each layer's name, or None for a layer with no rotary. Left out, every layer
    uses the first spec. A spec that no layer uses, such as an indexer's, is reached by its name.
    `context_length` replaces the one that follows from the specs' scalings.
    `query_scales` maps a name in `specs` to how those layers scale their queries. Its key None
    stands for the layers that are None in `layers`.
    `attention` maps a layer's index, or else its name, to its step before attention: None where it
    has no softmax attention, or the reason why the step cannot be expressed.
    """

    specs: Mapping[str, RotarySpec | None]
    layers: Sequence[str | None] | None = None
    context_length: int | None = None
    query_scales: Mapping[str | None, QueryScale] = field(default_factory=dict)
    attention: Mapping[int | str | None, AttentionSpec | str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.specs or not all(isinstance(s, RotarySpec | None) for s in self.specs.values()):
            raise TypeError(f"specs must map names to RotarySpecs, not {show(self.specs)}")
        vars(self)["specs"] = MappingProxyType(dict(self.specs))
        for name, scale in self.query_scales.items():
            if not (isinstance(scale, QueryScale) and (name is None or name in self.specs)):
                raise TypeError(
                    f"query_scales must map names in specs to QueryScales, not {show(name)} to "
                    f"{show(scale)}"
                )
        vars(self)["query_scales"] = MappingProxyType(dict(self.query_scales))
        if not all(isinstance(s, AttentionSpec | str | None) for s in self.attention.values()):
            raise TypeError(f"attention must hold AttentionSpecs, not {show(self.attention)}")
        vars(self)["attention"] = MappingProxyType(dict(self.attention))
        if self.layers is None:
            return
        whole("The number of layers", len(self.layers), 1, MAX_LAYERS)
        vars(self)["layers"] = tuple(self.layers)
        for index, name in enumerate(self.layers):
            if name is not None and name not in self.specs:
                raise ConfigError(
                    f"Layer {index} has the type {show(name)}, but this model's layer types are "
                    f"{show(list(self.specs))}."
                )

    @classmethod
    def uniform(cls, spec: RotarySpec, layers: int | None = None) -> RopeLayout:
        """One spec, named "default", for all layers. Without a count, the config's is used."""
        return cls({"default": spec}, None if layers is None else ("default",) * layers)

    @classmethod
    def per_layer(
        cls,
        config: Config,
        layers: Sequence[str | None],
        specs: Mapping[str, RotarySpec | SpecBuilder | None],
        key: str = "layer_types",
    ) -> RopeLayout:
        """The layout for a list that names each layer's spec, and came from the config's `key`.

        Entries past the config's last layer are dropped. In place of a spec may stand a function
        of a config and the name. It is called only if a layer has that name, and sees what
        `per_layer_config` sets for that layer.
        """
        count = layer_count(config) or max(len(layers), 1)
        if len(layers) < count:
            raise config.error(
                key, f"has {len(layers)} entries; it needs one for each of the {count} layers."
            )
        layers = layers[:count]
        for index, name in enumerate(layers):
            if name is not None and name not in specs:
                raise config.error(
                    key,
                    f"gives layer {index} the type {show(name)}.{did_you_mean(name, specs)} "
                    f"This model's layer types are {', '.join(specs)}.",
                )
        built = {}
        for name, spec in specs.items():
            if not callable(spec):
                built[name] = spec
            elif indices := [index for index, used in enumerate(layers) if used == name]:
                built[name] = _build(config, name, spec, indices)
            else:
                for block in BLOCK_KEYS:
                    config.section(block).ignore(name)
        return cls(built, layers)


def layer_types(layout: RopeLayout, layer: int | str | None, model: str) -> list[str | None]:
    """The distinct entries of `layers` that an index or a name stands for. None stands for all."""
    if isinstance(layer, str):
        if layer not in layout.specs:
            rotating = [name for name, spec in layout.specs.items() if spec]
            raise ConfigError(
                f"{model} has no spec named {show(layer)}.{did_you_mean(layer, layout.specs)} "
                f"Its specs are {rotating}."
            )
        return [layer]
    layers = layout.layers or (next(iter(layout.specs)),)
    if layer is None:
        return list(dict.fromkeys(layers))
    try:
        index = operator.index(layer)
    except TypeError:
        raise ConfigError(f"layer is {show(layer)}; it must be an index or a name.") from None
    if index < 0 or (layout.layers and index >= len(layers)):
        known = f": its layers are 0 to {len(layers) - 1}" if layout.layers else ""
        raise ConfigError(f"{model} has no layer {show(index)}{known}.")
    return [layers[index if layout.layers else 0]]


def steps_of(
    layout: RopeLayout, layer: int | str | None, model: str
) -> list[tuple[str | None, AttentionSpec | str | None]]:
    """Each distinct spec name and step among the layers that `layer` stands for."""
    names = layer_types(layout, layer, model)
    places: list[tuple[int | str | None, str | None]] = [(names[0], names[0])]
    if layer is None or isinstance(layer, str):
        places = [
            (i, name) for i, name in enumerate(layout.layers or ()) if name in names
        ] or places
    else:
        places = [(operator.index(layer), names[0])]
    steps = layout.attention
    found = ((name, steps.get(place, steps.get(name, UNDESCRIBED))) for place, name in places)
    return list(dict.fromkeys(found))


def _build(
    config: Config, name: str, build: SpecBuilder, indices: Sequence[int]
) -> RotarySpec | None:
    """The one spec of the layers at `indices`, whatever `per_layer_config` sets for each."""
    per_layer = config.section("per_layer_config")
    by_index = {}
    for key in per_layer:
        if not (key.isdecimal() and len(key) < 10):
            raise config.error("per_layer_config", f"has the key {show(key)}; use layer indices.")
        by_index[int(key)] = per_layer.section(key)._data
    first = by_index.get(indices[0], {})
    spec = build(config.with_values(**first), name)
    for index in indices:
        values = by_index.get(index, {})
        if values != first and build(config.with_values(**values), name) != spec:
            raise config.error(
                "per_layer_config",
                f"makes layers {indices[0]} and {index} rotate differently, but both have the "
                f"type {show(name)}. Give them the same values.",
            )
    return spec
