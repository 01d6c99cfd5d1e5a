"""Step 3.5 and 3.7, whose released configs list a base and a fraction for each layer."""

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    RotarySpec,
    TextModel,
    head_size,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    with_attention,
)

SLIDING, FULL = "sliding_attention", "full_attention"
LISTS = {"rope_theta": "rope_theta", "partial_rotary_factors": "partial_rotary_factor"}
MODEL = TextModel(hidden_size=4096, heads=64, layers=45, max_position=128000, head_dim=128)
PATTERN = LayerPattern(usual=FULL)


def _scale(text: Config) -> float:
    return float((text.number("query_pre_attn_scalar", default=None) or head_size(text)) ** -0.5)


STEP = Attention(norm="rms", eps=1e-5, weight_offset=1, scale=_scale)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """A flat scaling is for `yarn_only_types`: by default, the full-attention layers."""
    text = MODEL.text(config)
    count = layer_count(text) or 0
    types = PATTERN.types(text)[:count]
    scaled = text.strings("yarn_only_types", default=None) or (FULL,)
    listed = {
        block_key: PATTERN.by_type(text, key)
        for key, block_key in LISTS.items()
        if isinstance(text.get(key), tuple) and text[key]
    }
    fraction = text.number("partial_rotary_factor", default=None)
    if fraction and set(listed.get("partial_rotary_factor", {FULL: 1}).values()) - {fraction}:
        used = "partial_rotary_factors would be used"
        if "partial_rotary_factor" not in listed:
            used = (
                "the model reads only the list partial_rotary_factors, or each layer type's block"
            )
        text.refuse(
            "partial_rotary_factor", f"is {fraction:g}, and would be ignored: {used}. Remove it."
        )
    text = text.with_values(partial_rotary_factor=None)

    def spec(config: Config, name: str) -> RotarySpec:
        config = config.with_values(**{key: values[name] for key, values in listed.items()})
        return rotary_spec(config, rope_block(config, name, scaled=name in scaled))

    rotates = text.get("use_rope_layers")
    if rotates and not (isinstance(rotates, tuple) and len(rotates) >= count):
        raise text.error("use_rope_layers", f"must be empty, or a list for the {count} layers.")
    layers = [None if rotates and not rotates[i] else name for i, name in enumerate(types)]
    specs = dict.fromkeys((SLIDING, FULL, "indexed_attention"), spec)
    return with_attention(text, RopeLayout.per_layer(text, layers, specs), STEP)


NAMES = Names(
    __name__,
    "step3p5 step3p7 Step3p5ForCausalLM Step3p7ForConditionalGeneration Step3p7Model",
    "Step3p7TextModel",
    verified="run",
)
