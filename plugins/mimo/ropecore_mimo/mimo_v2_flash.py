"""MiMo-V2-Flash. A flat scaling is for the full-attention layers only."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, TextModel

SLIDING, FULL = "sliding_attention", "full_attention"


def _from_remote_code(config: Config) -> Config:
    if slides := config.integers("hybrid_layer_pattern", default=None, maximum=1):
        types = [SLIDING if flag else FULL for flag in slides]
        if (listed := config.strings("layer_types", default=None)) is None:
            config = config.with_values(layer_types=types)
        elif any(one != other for one, other in zip(types, listed, strict=False)):
            config.refuse("hybrid_layer_pattern", "disagrees with layer_types. Remove one of them.")
    head_dim = config.integer("head_dim", default=None)
    if (sliding := config.integer("swa_head_dim", default=None)) not in (None, head_dim):
        raise config.error("swa_head_dim", f"is {sliding}; it must equal head_dim, {head_dim}.")
    return config


def _step(text: Config, layer: int) -> Attention | str:
    key = "attention_value_scale"
    if text.get(key, True) is None or text.number(key, default=0.707) == 1:
        return Attention()
    return f"it multiplies v by {key}. Fold that into v_proj's weights, and set the key to 1."


mimo_v2_flash = TextModel(
    hidden_size=4096,
    heads=64,
    layers=48,
    max_position=131072,
    head_dim=192,
    fraction=0.334,
    layer_types={
        SLIDING: LayerRope(base=10_000, base_key="swa_rope_theta"),
        FULL: LayerRope(base=5_000_000, scaled=True),
    },
    pattern=LayerPattern(usual=SLIDING, period=6, at=[0]),
    prepare=_from_remote_code,
    attention=_step,
)

NAMES = Names(
    mimo_v2_flash, "mimo_v2_flash MiMoV2FlashForCausalLM MiMoV2FlashModel", verified="run"
)
