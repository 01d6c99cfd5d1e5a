"""OLMo 3. A flat scaling is for the full-attention layers only."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, TextModel


def _one_base(config: Config) -> Config:
    """Both layer types have the same base, even if it stands in a flat block."""
    base = config.section("rope_parameters").number("rope_theta", default=None)
    return config.with_values(rope_theta=base) if base and "rope_theta" not in config else config


olmo3 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    layer_types={
        "sliding_attention": LayerRope(base=500_000),
        "full_attention": LayerRope(base=500_000, scaled=True),
    },
    pattern=LayerPattern(usual="sliding_attention", period=4),
    prepare=_one_base,
    attention=Attention(norm="rms", eps=1e-5, across_heads=True),
)

NAMES = Names(
    olmo3, "olmo3 Olmo3ForCausalLM Olmo3ForSequenceClassification Olmo3Model", verified="run"
)
