"""`LatentModel`: multi-head latent attention, which rotates a small head of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ropecore.blocks.attention import Attention, Step, Steps, is_on, with_attention
from ropecore.blocks.layers import LayerPattern
from ropecore.config.rope_block import ORIGINAL_LENGTH, rope_block
from ropecore.config.shape import layer_count, text_config
from ropecore.config.view import Config
from ropecore.frequencies.factory import rotary_spec
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout
from ropecore.query_scale import QueryScale
from ropecore.spec import Pairing, RotarySpec

_NORM_ON_K = Attention(norm="layer", only="k", bias=True, eps_key=None)


@dataclass(frozen=True, kw_only=True)
class Indexer:
    """Sparse attention picks its tokens with heads of their own, of which one end rotates."""

    pairing: Pairing | None
    """None where `indexer_rope_interleave` decides. It is false by default."""
    rotates_last: bool = False
    switch: str | None = None
    """A size that a config must give for the model to have an indexer."""
    attention: Step = _NORM_ON_K
    """By default, k has a LayerNorm with a bias, whose eps is 1e-6."""

    def spec(self, config: Config, rotation: RotarySpec) -> RotarySpec:
        """The indexer's spec, which has the angles of its layer's `rotation`."""
        width, head_dim = rotation.rotary_dim, config.integer("index_head_dim", default=128)
        if head_dim < width:
            raise config.error(
                "index_head_dim", f"is {head_dim}; it must hold the {width} rotated channels."
            )
        return rotation.replace(
            head_dim=head_dim,
            offset=head_dim - width if self.rotates_last else 0,
            pairing=_pairing(config, "indexer_rope_interleave", self.pairing, False),
            softmax_factor=1.0,
        )

    def add(self, config: Config, layout: RopeLayout, rotation: RotarySpec) -> RopeLayout:
        """The layout, with this indexer's spec and step under the name "indexer"."""
        if self.switch and config.integer(self.switch, default=None) is None:
            return layout
        layout = replace(layout, specs={**layout.specs, "indexer": self.spec(config, rotation)})
        return with_attention(config, layout, {"indexer": self.attention})


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentModel:
    """The `rope_config` hook of a model with latent attention. Its sizes are defaults."""

    layers: int
    max_position: int
    rope_head_dim: int = 64
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The values of other keys that a config leaves out, such as `rope_theta`."""
    pairing: Pairing | None = "adjacent"
    """None where `rope_interleave` decides. It is true by default."""
    type_aliases: Mapping[str, str] = field(default_factory=dict)
    """The model's own names for scalings, each with the usual name."""
    ignored: Sequence[str] = ()
    """Keys of the rope block that have no bearing on the rotation."""
    whole_head: int | None = None
    """The default size of the head of which `partial_rotary_factor` is a share, if there is one."""
    mscale_in_softmax: bool = True
    assumes_mscale: bool = False
    """Whether YaRN's `mscale` is 1 when absent, as in the engines. transformers needs both keys."""
    only_yarn: bool = False
    """Whether another scaling is refused, as the engines would take it for YaRN."""
    query_scale_key: str | None = None
    """The key of the rope block that holds the strength of a query scale, if one may."""
    query_scale_section: str | None = None
    """A section that holds a query scale's `beta` and trained length, if one may."""
    pattern: LayerPattern | None = None
    """Which layers are "full_attention", where the others are "linear_attention"."""
    indexer: Indexer | None = None
    attention: Steps = None
    """The step before attention, as `with_attention` takes it. None: it is not described."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """YaRN's magnitude goes into the softmax scale, and so reaches every channel."""
        text = self.text(config)
        spec = self.spec(text)
        if self.pattern:
            specs = {"full_attention": spec, "linear_attention": None}
            layout = RopeLayout.per_layer(text, self.pattern.types(text), specs)
        else:
            layout = RopeLayout.uniform(spec, layer_count(text))
        if scale := self._query_scale(text):
            layout = replace(layout, query_scales={next(iter(layout.specs)): scale})
        if self.attention is not None:
            layout = with_attention(text, layout, self.attention)
        return self.indexer.add(text, layout, spec) if self.indexer else layout

    def text(self, config: Config) -> Config:
        """The language model's section, with the defaults."""
        return text_config(config).with_defaults(
            num_hidden_layers=self.layers,
            max_position_embeddings=self.max_position,
            qk_rope_head_dim=self.rope_head_dim,
            **self.defaults,
        )

    def block(self, text: Config) -> Config:
        """The rope block that all layers share."""
        return rope_block(text, type_aliases=self.type_aliases)

    def spec(self, text: Config, block: Config | None = None) -> RotarySpec:
        """The rotated head's spec, from one rope block: by default, that of all layers."""
        block = self.block(text) if block is None else block
        width = text.integer("qk_rope_head_dim", minimum=2)
        if width % 2:
            raise text.error("qk_rope_head_dim", f"is {width}; it must be even.")
        if self.whole_head:
            block = _without_fraction(text, block, width, self.whole_head)
        spec = rotary_spec(
            text,
            block.with_values(**dict.fromkeys(self.ignored)),
            pairing=_pairing(text, "rope_interleave", self.pairing, True),
            head_dim=width,
            partial=False,
            mscale_in_softmax=self.mscale_in_softmax,
        )
        if self.only_yarn and spec.scaling and spec.scaling.rope_type not in ("default", "yarn"):
            block.refuse("rope_type", "must be 'yarn', the only scaling of this model's code.")
        if not self.assumes_mscale or "mscale" in block or "attention_factor" in block:
            return spec
        return spec.replace(scale=spec.scale / math.sqrt(spec.softmax_factor))

    def _query_scale(self, text: Config) -> QueryScale | None:
        if self.query_scale_section and (section := text.section(self.query_scale_section)):
            key = "beta"
        elif self.query_scale_key:
            longest, key = text.integer("max_position_embeddings"), self.query_scale_key
            section = self.block(text).with_defaults(**{ORIGINAL_LENGTH: longest})
        else:
            return None
        beta = section.number(key, default=None, positive=False)
        scale = QueryScale("steps", section.integer(ORIGINAL_LENGTH), beta or 0)
        return scale if beta else None


def _pairing(config: Config, key: str, fixed: Pairing | None, default: bool) -> Pairing:
    """What the flag `key` says, which must agree with a pairing that the model's code fixes."""
    if fixed is None:
        return "adjacent" if is_on(config, key, default) else "half"
    if (interleaves := config.flag(key, default=None)) == (fixed == "half"):
        always = f"this model's pairing is always {fixed!r}. Remove the key."
        config.refuse(key, f"is {str(interleaves).lower()}, but {always}")
    return fixed


def _without_fraction(config: Config, block: Config, width: int, whole_head: int) -> Config:
    """Drop a `partial_rotary_factor`, which may only restate `width`.

    Tools that save it disagree on the head that it is a share of, so any will do.
    """
    if fraction := block.number("partial_rotary_factor", default=None):
        heads = [whole_head, width]
        heads += _written(config, "head_dim", "linear_head_dim", "swa_head_dim")
        heads += [width + n for n in _written(config, "qk_nope_head_dim", "swa_qk_nope_head_dim")]
        if all(abs(head * fraction - width) >= 1 for head in heads):
            used = f"the {width} channels of qk_rope_head_dim rotate. Set that key instead."
            block.refuse("partial_rotary_factor", f"is {fraction:g}, but {used}")
    return block.with_values(partial_rotary_factor=None)


def _written(config: Config, *keys: str) -> list[int]:
    return [config.integer(key, minimum=0) for key in keys if config.get(key) is not None]
