"""Ling 2.5 and 3, as the engines read their original configs. Both have the type bailing_hybrid.

The last layer of each group has latent attention. The linear layers rotate in 2.5, and not in 3.
YaRN's `mscale_all_dim` goes into the softmax scale. vLLM leaves that out for 2.5.
"""

from dataclasses import dataclass, replace

from ropecore import (
    Attention,
    AttentionSpec,
    Config,
    LatentModel,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rotary_spec,
    with_attention,
)

FULL, LINEAR = "full_attention", "linear_attention"
KEY = "layer_group_size"
# The fraction is that of the linear layers.
LATENT = LatentModel(
    layers=20,
    max_position=32768,
    pairing=None,
    ignored=["partial_rotary_factor"],
    assumes_mscale=True,
    only_yarn=True,
    type_aliases={"deepseek_yarn": "yarn"},
)


@dataclass(frozen=True)
class Ling:
    linear_rotates: bool
    ends_in_full: bool
    """Whether the layers after the last whole group have full attention, as in vLLM's Ling 3.
    SGLang gives them linear attention."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")
        text = LATENT.text(config).with_defaults(head_dim=128)
        LATENT.block(text).number("rope_theta")  # The engines' defaults differ.
        specs = {FULL: self._full(text), LINEAR: None}
        if self.linear_rotates and text.flag("linear_rope", default=True):
            specs[LINEAR] = _ordinary(text)
        else:
            text.ignore("rotary_dim", "linear_rope")
        layout = RopeLayout.per_layer(text, self._layer_types(text), specs, KEY)
        layout = with_attention(text, layout, lambda text, layer: _step(text, specs[FULL]))
        if any(specs.values()):
            return layout
        return replace(layout, context_length=text.integer("max_position_embeddings"))

    def _layer_types(self, text: Config) -> list[str]:
        if isinstance(text.get(KEY), tuple):
            return [LINEAR if flag else FULL for flag in text.integers(KEY, maximum=1)]
        group, count = text.integer(KEY, default=1), layer_count(text) or 0
        if count % group and self.ends_in_full:
            differ = "the engines differ on the layers after the last whole group"
            text.refuse(KEY, f"does not divide the {count} layers, and {differ}. List each layer.")
        grouped = count - count % group if self.ends_in_full else count
        return [LINEAR if (i + 1) % group and i < grouped else FULL for i in range(count)]

    def _full(self, text: Config) -> RotarySpec | None:
        if text.string("full_attention_type", default="mla") != "mla":
            text.ignore("qk_rope_head_dim", "qk_nope_head_dim", "rope_interleave")
            return _ordinary(text)
        if self.linear_rotates:
            return LATENT.spec(text)
        width = text.integer("qk_rope_head_dim", minimum=0)
        is_nope = text.flag("use_mla_nope", default=False) or not width  # Only SGLang has this.
        return None if is_nope else LATENT.spec(text)


def _step(text: Config, rotation: RotarySpec | None) -> AttentionSpec:
    if text.string("full_attention_type", default="mla") != "mla":
        return Attention(norm="rms", switch=("use_qk_norm", True)).spec(text, rotation)
    step = Attention(v_norm=True, nope_head_dim=128)
    if rotation is None:  # The channels that would rotate are still part of each head.
        width = text.integer("qk_rope_head_dim", minimum=0)
        step = step if width else Attention(v_norm=True)
        text = text.with_values(head_dim=width or text.integer("qk_nope_head_dim", default=128))
    return step.spec(text, rotation)


def _ordinary(text: Config) -> RotarySpec:
    """vLLM reads only `partial_rotary_factor`, and SGLang prefers `rotary_dim`."""
    return rotary_spec(
        text, LATENT.block(text), rotary_dim=text.integer("rotary_dim", default=None)
    )


ling2_5 = Ling(linear_rotates=True, ends_in_full=False)
ling3 = Ling(linear_rotates=False, ends_in_full=True)

NAMES = [
    Names(ling2_5, "BailingMoeV2_5ForCausalLM", verified="run"),
    Names(ling3, "BailingMoeV3ForCausalLM", verified="run"),
]
