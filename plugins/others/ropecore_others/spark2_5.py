"""Spark 2.5. By default, full-attention layers rotate a quarter of each head."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, RopeLayout, TextModel


def _without_outer_fraction(text: Config) -> Config:
    if text.get("partial_rotary_factor") not in (None, 1):
        text.refuse(
            "partial_rotary_factor", "would be ignored: each layer type's block has its own."
        )
    return text.with_values(partial_rotary_factor=None)


def _unscaled(text: Config, layout: RopeLayout) -> RopeLayout:
    if any(spec and spec.scaling and spec.scaling.factor for spec in layout.specs.values()):
        key = "rope_scaling" if text.get("rope_scaling") else "rope_parameters"
        text.refuse(key, "gives a scaling, which SGLang, the only code for this model, drops.")
    return layout


spark2_5 = TextModel(
    hidden_size=2048,
    heads=8,
    layers=28,
    max_position=8192,
    head_dim=256,
    fraction=1.0,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, base_key=None),
        "full_attention": LayerRope(base=5_000_000, fraction=0.25, scaled=True, base_key=None),
    },
    pattern=LayerPattern(usual="sliding_attention", period=4),
    prepare=_without_outer_fraction,
    finish=_unscaled,
    attention=Attention(),
)

NAMES = Names(spark2_5, "spark2_5 Spark2_5ForCausalLM", verified="run")
