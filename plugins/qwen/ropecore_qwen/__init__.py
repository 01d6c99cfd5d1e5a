"""The first Qwen models, whose configs come with remote code."""

import math
from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    LengthStep,
    Names,
    QueryScale,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
    with_attention,
)

# The steps go on for ever in the model's code. No sequence reaches the last of these.
LONGEST = 2**32


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Heads are `kv_channels` wide, and the base steps up each time that the length doubles."""
    config = text_config(config).with_defaults(num_hidden_layers=32, max_position_embeddings=8192)
    spec = rotary_spec(config, head_dim=config.integer("kv_channels", default=128))
    config.ignore("seq_length")  # A scaling takes its place.
    scaled = spec.scaling is not None and spec.scaling.rope_type != "default"
    if config.flag("use_dynamic_ntk", default=True) and not scaled:
        spec = spec.replace(steps=_ntk_steps(spec, config.integer("seq_length")))
    layout = with_attention(config, RopeLayout.uniform(spec, layer_count(config)), Attention())
    trained = config.integer("seq_length", default=1)
    if trained == 1 or not config.flag("use_logn_attn", default=True):
        return layout
    # In inference, the n-th query grows by log(n) / log(trained), once that is above 1.
    scale = QueryScale("log", trained, 1 / math.log(trained), offset=1)
    return replace(layout, query_scales={"default": scale})


def _ntk_steps(spec: RotarySpec, trained: int) -> list[LengthStep]:
    """The slowest pair slows 3 times past the trained length, 7 past twice that, then 15..."""
    last = max(len(spec.inv_freq) - 1, 1)
    steps = []
    above, alpha = trained, 3
    while above < LONGEST:
        slowed = [f * alpha ** (-i / last) for i, f in enumerate(spec.inv_freq)]
        steps.append(LengthStep(above, slowed))
        above, alpha = 2 * above, 2 * alpha + 1
    return steps


NAMES = Names(__name__, "qwen QWenModel QWenLMHeadModel", verified="read")
