"""Cohere 2 MoE, whose first, dense layers have a pattern of their own."""

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)

from .cohere2 import check_embedding_type, has_window

SLIDING, FULL = "sliding_attention", "full_attention"
PREFIX_KEY = "prefix_dense_sliding_window_pattern"
MODEL = TextModel(
    hidden_size=8192,
    heads=64,
    layers=40,
    max_position=8192,
    head_dim=128,
    pairing="adjacent",
    prepare=check_embedding_type,
)
DENSE = LayerPattern(usual=SLIDING, period=1, period_key=PREFIX_KEY)
EXPERTS = LayerPattern(usual=SLIDING, period=4, period_key="sliding_window_pattern")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = MODEL.text(config)
    return with_attention(text, _layout(text), Attention())


def _layout(text: Config) -> RopeLayout:
    """Sliding layers rotate. So do the dense layers, if none of them is meant to slide."""
    count = layer_count(text) or 0
    prefix = min(text.integer("first_k_dense_replace", default=0, minimum=0), count)
    types = text.strings("layer_types", default=None) or [
        *DENSE.default_types(text, prefix),
        *EXPERTS.default_types(text, count - prefix),
    ]
    spec = MODEL.spec(text)
    sliding = spec if has_window(text) else None
    layout = RopeLayout.per_layer(text, types, {SLIDING: sliding, FULL: None})

    feed_forward = text.strings("mlp_layer_types", default=None) or ["dense"] * prefix
    dense = {i for i, kind in enumerate(feed_forward) if kind == "dense"}
    if not dense or text.integer(PREFIX_KEY, default=1) != 1:
        return layout
    # By layer type, a full-attention layer would now be ambiguous, so the names are dropped.
    rotates = [i in dense or layout.specs[name] for i, name in enumerate(types[:count])]
    return RopeLayout({"default": spec}, ["default" if flag else None for flag in rotates])


NAMES = Names(__name__, "cohere2_moe Cohere2MoeForCausalLM Cohere2MoeModel", verified="run")
