"""Cohere Compass's language model, which also stands alone."""

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    RotarySpec,
    TextModel,
    hookimpl,
    interleaved_axes,
    rope_block,
    with_attention,
)

MODEL = TextModel(
    hidden_size=8192,
    heads=64,
    layers=40,
    max_position=8192,
    axes=interleaved_axes,
    sections=[24, 20, 20],
)
PATTERN = LayerPattern(usual="full_attention")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Each layer type has its own block, or a null for no rotary."""
    text = MODEL.text(config)
    # Where these stand beside the blocks, the model drops them.
    text.section("rope_parameters").ignore("rope_theta", "rope_type")
    layers = PATTERN.types(text)
    layout = RopeLayout.per_layer(
        text, layers, {"sliding_attention": _spec, "full_attention": _spec}
    )
    if not any(layout.specs.values()):
        raise text.error(
            "layer_types",
            f"has only {', '.join(layout.specs)} layers, and rope_parameters gives those no "
            "rotary. List each layer's type.",
        )
    return with_attention(text, layout, Attention())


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
    return MODEL.spec(text, block)


NAMES = Names(
    __name__, "CohereCompassForCausalLM CohereCompassTextForSequenceClassification", verified="run"
)
