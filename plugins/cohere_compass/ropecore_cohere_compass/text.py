"""Cohere Compass's language model, which also stands alone."""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    interleaved_axes,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Each layer type has its own block, or a null for no rotary."""
    text = text_config(config).with_defaults(
        hidden_size=8192,
        num_attention_heads=64,
        num_hidden_layers=40,
        max_position_embeddings=8192,
        mrope_section=[24, 20, 20],
    )
    # Where these stand beside the blocks, the model drops them.
    text.section("rope_parameters").ignore("rope_theta", "rope_type")
    layers = text.strings("layer_types", default=("full_attention",) * (layer_count(text) or 0))
    layout = RopeLayout.per_layer(
        text, layers, {"sliding_attention": _spec, "full_attention": _spec}
    )
    if not any(layout.specs.values()):
        raise text.error(
            "layer_types",
            f"has only {', '.join(layout.specs)} layers, and rope_parameters gives those no "
            "rotary. List each layer's type.",
        )
    return layout


def _spec(text: Config, layer_type: str) -> RotarySpec | None:
    blocks = text.section("rope_parameters")
    if layer_type not in blocks:
        raise blocks.error(
            layer_type, "is missing. Give each layer type a block, or null for no rotary."
        )
    if blocks[layer_type] is None:
        return None
    block = rope_block(text, layer_type)
    block.number("rope_theta")  # Raises if absent: this family has no default base.
    return rotary_spec(text, block, partial=False, axes=interleaved_axes)


NAMES = Names(
    __name__, "CohereCompassForCausalLM CohereCompassTextForSequenceClassification", verified="run"
)
