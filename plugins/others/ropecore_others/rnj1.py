"""Rnj-1. Its config class is Gemma 3's, so a flat rope block is for the full-attention layers."""

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    LayerRope,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
)

CHUNKED = "chunked_attention"


def _with_chunked_block(text: Config) -> Config:
    """Gemma 3 has no such layers, so nothing says what they take from a flat block."""
    blocks = text.section("rope_parameters")
    if CHUNKED in text.strings("layer_types", default=()) and not blocks.section(CHUNKED):
        text.refuse("layer_types", f"has {CHUNKED}. Give that type a block in rope_parameters.")
    if blocks.get("rope_theta") is not None and not blocks.section("full_attention"):
        remedy = "Key it by layer type, or write rope_theta and rope_scaling."
        text.refuse("rope_parameters", f"is flat, and Gemma 3's config class drops that. {remedy}")
    return text


def _scale(text: Config) -> float:
    return float(text.number("query_pre_attn_scalar", default=256) ** -0.5)


MODEL = TextModel(
    hidden_size=2304,
    heads=8,
    layers=26,
    max_position=131072,
    head_dim=256,
    layer_types={
        "full_attention": LayerRope(base=1_000_000, scaled=True),
        "sliding_attention": LayerRope(base=10_000, base_key="rope_local_base_freq"),
        CHUNKED: LayerRope(base=10_000, scaled=True),
    },
    pattern=LayerPattern(usual="sliding_attention", period=6, period_key="sliding_window_pattern"),
    prepare=_with_chunked_block,
    attention=Attention(norm="rms", weight_offset=1, scale=_scale),
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("model_type")  # Checkpoints have Gemma 3's.
    return MODEL.rope_config(config)


NAMES = Names(__name__, "Rnj1ForCausalLM", verified="run")
