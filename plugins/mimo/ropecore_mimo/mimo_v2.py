"""MiMo-V2 and V2.5, as the engines read their original config.

SGLang scales every layer, and vLLM none. A scaling applies to every layer here, where
transformers' MiMo-V2-Flash scales only those with full attention.
"""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
)

SLIDING, FULL = "sliding_attention", "full_attention"
KEY = "hybrid_layer_pattern"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    layers = [SLIDING if slides else FULL for slides in text.integers(KEY, maximum=1)]
    specs = {name: _spec(text, name) for name in (FULL, SLIDING)}
    return RopeLayout.per_layer(text, layers, specs, KEY)


def _spec(text: Config, layer_type: str) -> RotarySpec:
    block = rope_block(text)
    base = block.number("rope_theta")  # The engines' defaults differ.
    head_dim = text.integer("head_dim")
    if layer_type == SLIDING:
        block = block.with_values(rope_theta=text.number("swa_rope_theta", default=base))
        head_dim = text.integer("swa_head_dim", default=head_dim)
    return rotary_spec(text, block, head_dim=head_dim)


NAMES = Names(__name__, "mimo_v2 MiMoV2ForCausalLM", verified="run")
