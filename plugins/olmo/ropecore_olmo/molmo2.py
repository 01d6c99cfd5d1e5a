"""Molmo 2, which may scale only some of its layers. The specs are then "scaled" and "unscaled"."""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)

MODEL = TextModel(hidden_size=4096, heads=32, layers=36, max_position=36864, head_dim=128)


def norm_step(text: Config, layer: int) -> Attention:
    kind = text.string("qk_norm_type", default="qwen3")
    if kind not in ("qwen3", "olmo"):
        raise text.error("qk_norm_type", "must be 'qwen3' or 'olmo'.")
    keys = ("layer_norm_eps", "rms_norm_eps")  # Molmo 2 was released with the first.
    return Attention(norm="rms", eps_key=keys, across_heads=kind == "olmo", kv_heads=8)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = MODEL.text(config)
    return with_attention(text, _layout(text), norm_step)


def _layout(text: Config) -> RopeLayout:
    """`rope_scaling_layers` holds the indices of the scaled layers. Without it, all are."""
    block, count = MODEL.block(text), layer_count(text) or 0
    scaled = MODEL.spec(text, block)
    unscaled = MODEL.spec(text, block.with_values(rope_type="default"))
    indices = text.integers("rope_scaling_layers", default=None)
    chosen = set(range(count) if indices is None else indices)
    if scaled == unscaled or chosen >= set(range(count)):
        return RopeLayout.uniform(scaled, count)
    layers = ["scaled" if i in chosen else "unscaled" for i in range(count)]
    return RopeLayout({"scaled": scaled, "unscaled": unscaled}, layers)


NAMES = Names(
    __name__,
    "molmo2 molmo2_text Molmo2ForConditionalGeneration Molmo2Model Molmo2TextModel",
    verified="run",
)
