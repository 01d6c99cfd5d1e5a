"""Spark 2.5. By default, full-attention layers rotate a quarter of each head.

SGLang reads only the base and the fraction from each block. A scaling there is applied here.
"""

from ropecore import Config, LayerPattern, LayerRope, Names, TextModel


def _without_outer_fraction(text: Config) -> Config:
    if text.get("partial_rotary_factor") not in (None, 1):
        text.refuse(
            "partial_rotary_factor", "would be ignored: each layer type's block has its own."
        )
    return text.with_values(partial_rotary_factor=None)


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
)

NAMES = Names(spark2_5, "spark2_5 Spark2_5ForCausalLM", verified="run")
