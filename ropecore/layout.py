"""`RopeLayout`: a model's specs, and which layer uses which."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_LAYERS
from ropecore.spec import RotarySpec, whole


@dataclass(frozen=True)
class RopeLayout:
    """What `rope_config` returns.

    `specs` maps a name, usually a layer type, to its spec, or to None for a type with no rotary.
    `layers` gives each layer's name, or None for a layer with no rotary. Left out, every layer
    uses the first spec. A spec that no layer uses, such as an indexer's, is reached by its name.
    `context_length` replaces the one that follows from the specs' scalings.
    """

    specs: Mapping[str, RotarySpec | None]
    layers: Sequence[str | None] | None = None
    context_length: int | None = None

    def __post_init__(self) -> None:
        if not self.specs or not all(isinstance(s, RotarySpec | None) for s in self.specs.values()):
            raise TypeError(f"specs must map names to RotarySpecs, not {show(self.specs)}")
        vars(self)["specs"] = MappingProxyType(dict(self.specs))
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
