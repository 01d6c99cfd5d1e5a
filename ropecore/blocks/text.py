"""`TextModel`: a language model described by its defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ropecore.blocks.attention import Steps, with_attention
from ropecore.blocks.layers import NOPE_KEY, LayerPattern, LayerRope, layer_block, nope_layers
from ropecore.config.rope_block import BASE_KEYS, BLOCK_KEYS, DEFAULT_BASE, rope_block
from ropecore.config.shape import head_size, layer_count, max_position, text_config
from ropecore.config.view import Config
from ropecore.frequencies.axes import chunked_axes, interleaved_axes
from ropecore.frequencies.factory import AxisMap, rotary_spec, says_interleaved
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout, SpecBuilder
from ropecore.spec import Pairing, RotarySpec

_OTHER: dict[Pairing, Pairing] = {"half": "adjacent", "adjacent": "half"}
_BY_ARGUMENT = "Remove it, and to change the rotation, pass rope_scaling= to load."


@dataclass(frozen=True, eq=False, kw_only=True)
class TextModel:
    """The `rope_config` hook of a language model. Derive a relative with `dataclasses.replace`.

    Sizes, `base`, `scaling` and `sections` stand in for keys that a config leaves out. A size that
    is None has no default.
    """

    hidden_size: int | None = None
    heads: int | None = None
    layers: int | None = None
    max_position: int | None = None
    head_dim: int | Literal["derived"] | None = None
    """None: the hidden size over the heads. "derived": that, even if `head_dim` is written."""
    base: float | Literal["required"] | None = None
    """None is 10,000, or each `LayerRope`'s own. "required": the config must give one."""
    fraction: float | None = None
    """The default of `partial_rotary_factor`, or None if the model does not read that key."""
    rotary_dim: int | None = None
    """The default of `rotary_dim`, or None if the model does not read that key."""
    scaling: Mapping[str, Any] | None = None
    """The rope block of a config that has none."""

    pairing: Pairing = "half"
    pairing_flags: Mapping[str, Pairing] = field(default_factory=dict)
    """Flags that override `pairing`, each with the pairing that it means when true."""
    spellings: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """The model's own names for sizes, the base and the fraction, by their usual names."""
    type_aliases: Mapping[str, str] = field(default_factory=dict)
    """The model's own names for scalings, each with the usual name."""
    ignored: Sequence[str] = ()
    """Keys of the rope block that have no bearing on the rotation."""
    reads_base: bool = True
    """False where the model's code has the base written into it."""
    reads_block: bool = True
    """False where the model's code reads no rope block. The argument of `load` still scales."""
    mscale_in_softmax: bool = False

    axes: AxisMap | Literal["config"] | None = None
    """M-RoPE's axis map. "config": one axis, unless the block has sections."""
    sections: Sequence[int] | None = None

    layer_types: Mapping[str, bool | Callable[[Config], bool] | LayerRope] | None = None
    """For each type: whether it rotates, a function that says so, or its own rope block."""
    pattern: LayerPattern | None = None
    """Each layer's type. It goes with `layer_types`."""
    nope_interval: int | None = None
    """The default of `no_rope_layer_interval`, if the model reads it and `no_rope_layers`."""

    prepare: Callable[[Config], Config] | None = None
    """Rewrites the config, which has its defaults, before anything else reads it."""
    rotates: Callable[[Config], bool] | None = None
    """Whether a config has rotary at all."""
    finish: Callable[[Config, RopeLayout], RopeLayout] | None = None
    """Changes the layout last, as in adding an indexer's spec."""
    attention: Steps = None
    """The step before attention, as `with_attention` takes it. None: it is not described."""

    def __post_init__(self) -> None:
        if (self.layer_types is None) != (self.pattern is None):
            raise TypeError("layer_types and pattern go together: give both, or neither.")

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = self.text(config)
        layout = self._layout(text)
        if self.rotates and not self.rotates(text):
            scalings = [spec.scaling for spec in layout.specs.values() if spec]
            if any(scaling and scaling.rope_type != "default" for scaling in scalings):
                unused = text if self._has_layer_blocks else self.block(text)
                unused.refuse(
                    "rope_type",
                    "would be ignored: this config switches rotary embeddings off. Remove it.",
                )
            layout = replace(
                layout, specs=dict.fromkeys(layout.specs), context_length=max_position(text)
            )
        layout = self.finish(text, layout) if self.finish else layout
        return layout if self.attention is None else with_attention(text, layout, self.attention)

    def text(self, config: Config) -> Config:
        """The language model's section, in the usual spellings, with the defaults, prepared."""
        text = text_config(config)
        for usual in sorted(self.spellings.keys() - {"rope_theta"}):  # `block` reads the base.
            if any(text.get(own) is not None for own in self._spellings(usual)):
                read = text.number if usual == "partial_rotary_factor" else text.integer
                text = text.with_values(**{usual: read(*self._spellings(usual), usual)})
        defaults = {
            "hidden_size": self.hidden_size,
            "num_attention_heads": self.heads,
            "num_hidden_layers": self.layers,
            "max_position_embeddings": self.max_position,
            "head_dim": None if self.head_dim == "derived" else self.head_dim,
            "rope_theta": self._base,
            "partial_rotary_factor": self.fraction,
            "rope_parameters": self.scaling,
            "mrope_section": self.sections,
        }
        if self._has_layer_blocks:  # Earlier defaults win, so leave room for each type's own.
            defaults["rope_theta"] = None
            defaults["partial_rotary_factor"] = None if self.fraction == 1 else self.fraction
        text = text.with_defaults(**{k: v for k, v in defaults.items() if v is not None})
        if self.head_dim == "derived":
            text = _without_head_dim(text)
        if not self.reads_base:
            text = _without_base(text, self._base or DEFAULT_BASE)
        if not self.reads_block:
            text = _without_blocks(text, self._base or DEFAULT_BASE)
        return self.prepare(text) if self.prepare else text

    def block(self, text: Config) -> Config:
        """The rope block that all layers share."""
        own = self._spellings("rope_theta")
        base_keys = (*own, "rope_theta") if own else BASE_KEYS
        return rope_block(text, base_keys=base_keys, type_aliases=self.type_aliases)

    def spec(self, text: Config, block: Config | None = None) -> RotarySpec:
        """The spec of one rope block: by default, the one that all layers share."""
        block = self.block(text) if block is None else block
        block.ignore(*self.ignored)
        if self.base == "required":
            block.number("rope_theta")
        spec = rotary_spec(
            text,
            block,
            pairing=self._pairing(text),
            rotary_dim=self.rotary_dim and text.integer("rotary_dim", default=self.rotary_dim),
            partial=self.fraction is not None,
            axes=self._axes(block),
            mscale_in_softmax=self.mscale_in_softmax,
        )
        width = None if self._has_layer_blocks else text.integer("rotary_dim", default=None)
        if width not in (None, spec.rotary_dim):
            used = f"as in the model's code, {spec.rotary_dim} of {spec.head_dim} channels rotate"
            text.refuse("rotary_dim", f"would be ignored: {used}. Remove it.")
        return spec

    def _layout(self, text: Config) -> RopeLayout:
        if self.nope_interval:
            layers = nope_layers(text, self.nope_interval)
            return RopeLayout.per_layer(text, layers, {"default": self.spec(text)}, NOPE_KEY)
        if self.layer_types is None or self.pattern is None:
            return RopeLayout.uniform(self.spec(text), layer_count(text))
        blocks = text.section("rope_parameters")
        if self._has_layer_blocks and any(blocks.section(name) for name in self.layer_types):
            # Some tools leave these beside the keyed blocks, where no model reads them.
            blocks.ignore("rope_type", "original_max_position_embeddings")
        shared = None if self._has_layer_blocks else self.spec(text)
        specs: dict[str, RotarySpec | SpecBuilder | None] = {}
        for name, rule in self.layer_types.items():
            if isinstance(rule, LayerRope):
                specs[name] = self._layer_spec
            elif rule(text) if callable(rule) else rule:
                specs[name] = shared or self.spec(text)
            else:
                specs[name] = None
        key = next((key for key in self.pattern.keys if text.get(key)), "layer_types")
        return RopeLayout.per_layer(text, self.pattern.types(text), specs, key)

    def _layer_spec(self, text: Config, name: str) -> RotarySpec | None:
        own = (self.layer_types or {})[name]
        block = layer_block(text, name, own, self._base) if isinstance(own, LayerRope) else None
        return None if block is None else self.spec(text, block)

    @property
    def _base(self) -> float | None:
        return None if isinstance(self.base, str) else self.base

    @property
    def _has_layer_blocks(self) -> bool:
        return any(isinstance(rule, LayerRope) for rule in (self.layer_types or {}).values())

    def _spellings(self, usual: str) -> Sequence[str]:
        own = self.spellings.get(usual, ())
        return [own] if isinstance(own, str) else own

    def _pairing(self, text: Config) -> Pairing:
        said: dict[Pairing, str] = {}
        for key, if_true in self.pairing_flags.items():
            if (flag := text.flag(key, default=None)) is not None:
                said[if_true if flag else _OTHER[if_true]] = key
        if len(said) > 1:
            raise text.error(
                said["half"],
                f"means half pairs, but {text.path(said['adjacent'])} means adjacent ones. Keep "
                "the one that the weights were trained with.",
            )
        return next(iter(said), self.pairing)

    def _axes(self, block: Config) -> AxisMap | None:
        if not isinstance(self.axes, str):
            return self.axes
        if "mrope_section" not in block:
            return None
        return interleaved_axes if says_interleaved(block) else chunked_axes


def _without_head_dim(text: Config) -> Config:
    derived = text.with_values(head_dim=None)
    if text.integer("head_dim", default=None) not in (None, size := head_size(derived)):
        used = f"the hidden size over the heads is {size}"
        text.refuse("head_dim", f"would be ignored: {used}. Remove it, or make them agree.")
    return derived


def _without_base(text: Config, base: float) -> Config:
    for key in BASE_KEYS:
        if (written := text.number(key, default=None)) not in (None, base):
            used = f"this model's code uses {base:g}. {_BY_ARGUMENT}"
            text.refuse(key, f"is {written:g}, and would be ignored: {used}")
    return text.with_values(**dict.fromkeys(BASE_KEYS))


def _without_blocks(text: Config, base: float) -> Config:
    harmless = ("default", text.number("rope_theta", default=base), None)
    for name in BLOCK_KEYS:
        block = text.section(name)
        for key, value in block.items():
            if value not in harmless:
                unread = "would be ignored: this model's code reads no rope block."
                block.refuse(key, f"{unread} {_BY_ARGUMENT}")
    return text.with_values(**dict.fromkeys(BLOCK_KEYS))
