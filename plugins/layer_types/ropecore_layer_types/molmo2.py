"""Molmo 2, which may scale only some of its layers."""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

from .rule import shape


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """`rope_scaling_layers` holds the indices of the scaled layers. Without it, all are."""
    text = text_config(config).with_defaults(**shape(4096, 32, 36, 36864, head_dim=128))
    block, count = rope_block(text), layer_count(text) or 0
    scaled = rotary_spec(text, block, partial=False)
    unscaled = rotary_spec(text, block.with_values(rope_type="default"), partial=False)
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
