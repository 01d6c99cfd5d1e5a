"""Spark 2.5. By default, full-attention layers rotate a quarter of each head.

SGLang reads only the base and the fraction from each block. A scaling there is applied here.
"""

from ropecore import LayerPattern, LayerRope, Names, TextModel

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
)

NAMES = Names(spark2_5, "spark2_5 Spark2_5ForCausalLM", verified="run")
