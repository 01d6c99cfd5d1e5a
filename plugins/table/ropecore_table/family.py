"""`Family`: one row of the table, and the hook that all rows share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from ropecore import (
    Config,
    RopeLayout,
    RotarySpec,
    head_size,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)


def every_layer(config: Config, spec: RotarySpec | None) -> RopeLayout:
    return RopeLayout({"default": spec}, ["default"] * (layer_count(config) or 1))


@dataclass(frozen=True, eq=False)
class Family:
    """A model type. Its sizes, `base` and `scaling` stand in for keys that a config leaves out."""

    hidden_size: int
    heads: int
    layers: int
    max_position: int | None
    _: KW_ONLY
    head_dim: int | Literal["derived"] | None = None
    """None: the hidden size over the heads. "derived": that, even if `head_dim` is written."""
    pairing: Literal["half", "adjacent"] = "half"
    base: float = 10_000.0
    fraction: float | None = None
    """The default of `partial_rotary_factor`, or None if the model does not read that key."""
    rotary_dim: int | None = None
    """The default of `rotary_dim`, for the models that read it."""
    scaling: Mapping[str, Any] | None = None
    """The rope block of a config that has none."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The family's own names for sizes, by their usual names."""
    harmless: Sequence[str] = ()
    """Keys of the rope block that have no bearing on the rotation."""
    prepare: Callable[[Config], Config] | None = None
    enabled: Callable[[Config], bool] | None = None
    """Whether a config has rotary at all."""
    layout: Callable[[Config, RotarySpec | None], RopeLayout] = every_layer

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """One spec serves every layer that rotates."""
        config = self._with_defaults(text_config(config))
        if self.prepare:
            config = self.prepare(config)
        block = rope_block(config)
        block.ignore(*self.harmless)
        spec = rotary_spec(
            config,
            block,
            pairing=self.pairing,
            rotary_dim=self.rotary_dim and config.integer("rotary_dim", default=self.rotary_dim),
            partial=self.fraction is not None,
        )
        if config.integer("rotary_dim", default=None) not in (None, spec.rotary_dim):
            used = f"as in transformers, {spec.rotary_dim} of {spec.head_dim} channels rotate"
            config.warn("rotary_dim", f"was ignored: {used}.")
        if self.enabled is None or self.enabled(config):
            return self.layout(config, spec)
        if block.string("rope_type", default=None) not in (None, "default"):
            block.warn("rope_type", "was ignored: this config switches rotary embeddings off.")
        layout = self.layout(config, None)
        return RopeLayout(layout.specs, layout.layers, config.integer("max_position_embeddings"))

    def _with_defaults(self, config: Config) -> Config:
        for usual, own in self.spellings.items():
            if config.get(own) is not None:
                config = config.with_values(**{usual: config.integer(own, usual)})
        config = config.with_defaults(
            hidden_size=self.hidden_size,
            num_attention_heads=self.heads,
            num_hidden_layers=self.layers,
            max_position_embeddings=self.max_position,
            rope_theta=self.base,
            partial_rotary_factor=self.fraction,
            rope_parameters=self.scaling,
        )
        if self.head_dim != "derived":
            return config.with_defaults(head_dim=self.head_dim)
        derived = config.with_values(head_dim=None)
        if config.integer("head_dim", default=None) not in (None, size := head_size(derived)):
            config.warn("head_dim", f"was ignored: the hidden size over the heads is {size}.")
        return derived
