"""MiMo-V2 and V2.5, as the engines read their original config.

A scaling is refused: SGLang applies it to every layer, vLLM to none, and transformers'
MiMo-V2-Flash to those with full attention.
"""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

SLIDING, FULL = "sliding_attention", "full_attention"
KEY = "hybrid_layer_pattern"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    layers = [SLIDING if slides else FULL for slides in text.integers(KEY, maximum=1)]
    specs = {name: _spec(text, name) for name in (FULL, SLIDING)}
    if (block := rope_block(text)).string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, and the engines differ on which layers take it.")
    return with_attention(text, RopeLayout.per_layer(text, layers, specs, KEY), _step)


def _step(text: Config, layer: int) -> Attention | str:
    key = "attention_value_scale"
    if text.number(key, default=None) in (None, 1):
        return Attention()
    return f"it multiplies v by {key}. Fold that into v_proj's weights, and set the key to 1."


def _spec(text: Config, layer_type: str) -> RotarySpec:
    block = rope_block(text)
    base = block.number("rope_theta")  # The engines' defaults differ.
    head_dim = text.integer("head_dim")
    if layer_type == SLIDING:
        block = block.with_values(rope_theta=text.number("swa_rope_theta", default=base))
        head_dim = text.integer("swa_head_dim", default=head_dim)
    return rotary_spec(text, block, head_dim=head_dim)


NAMES = Names(__name__, "mimo_v2 MiMoV2ForCausalLM", verified="run")
