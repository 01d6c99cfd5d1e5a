"""Cohere's mixtures of experts, whose first, dense layers have a pattern of their own."""

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config

from . import FULL, SLIDING, every, has_window, sizes

PREFIX_PATTERN = "prefix_dense_sliding_window_pattern"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Sliding layers rotate. So do the dense layers, if none of them is meant to slide."""
    config = text_config(config).with_defaults(**sizes(8192, 64, 40, 8192, head_dim=128))
    count = layer_count(config) or 0
    prefix = min(config.integer("first_k_dense_replace", default=0, minimum=0), count)
    types = config.strings("layer_types", default=None) or [
        *every(1, PREFIX_PATTERN)(config, prefix),
        *every(4, "sliding_window_pattern")(config, count - prefix),
    ]
    spec = rotary_spec(config, pairing="adjacent", partial=False)
    sliding = spec if has_window(config) else None
    layout = RopeLayout.per_layer(config, types, {SLIDING: sliding, FULL: None})

    feed_forward = config.strings("mlp_layer_types", default=None) or ["dense"] * prefix
    dense = {i for i, kind in enumerate(feed_forward) if kind == "dense"}
    if not dense or config.integer(PREFIX_PATTERN, default=1) != 1:
        return layout
    # By layer type, a full-attention layer would now be ambiguous, so the names are dropped.
    rotates = [i in dense or layout.specs[name] for i, name in enumerate(types[:count])]
    return RopeLayout({"default": spec}, ["default" if flag else None for flag in rotates])


NAMES = Names(__name__, "cohere2_moe Cohere2MoeForCausalLM Cohere2MoeModel", verified="run")
