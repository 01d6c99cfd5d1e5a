"""LFM3.

Full attention leaves half of its pairs unrotated, so it takes only "proportional" scaling.
"""

from ropecore import Attention, LayerPattern, LayerRope, Names, TextModel

lfm3 = TextModel(
    hidden_size=2048,
    heads=16,
    layers=24,
    max_position=128000,
    head_dim=128,
    base=1_000_000,
    layer_types={
        "sliding_attention": LayerRope(base=10_000),
        "full_attention": LayerRope(
            base=1_000_000, fraction=0.5, rope_type="proportional", scaled=True
        ),
        "conv": False,
    },
    pattern=LayerPattern(
        usual=("sliding_attention", "conv", "full_attention", "conv"), special="conv", at=[0]
    ),
    attention=Attention(norm="rms", eps=1e-5, eps_key=("rms_norm_eps", "norm_eps")),
)

NAMES = Names(lfm3, "lfm3 Lfm3ForCausalLM Lfm3Model", verified="run")
