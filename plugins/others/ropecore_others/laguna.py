"""Laguna. A flat scaling is for the full-attention layers, which rotate half of each head."""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    LayerRope,
    Names,
    RopeLayout,
    TextModel,
    differences,
    rotary_spec,
)

SLIDING, KEY = "sliding_attention", "swa_rope_parameters"


def _with_sliding_block(text: Config, layout: RopeLayout) -> RopeLayout:
    """The original configs keep the sliding layers' block under a key of its own."""
    if not (block := text.section(KEY)) or SLIDING not in layout.specs:
        text.ignore(KEY)
        return layout
    block = block.with_defaults(
        rope_type=block.string("type", default=None),
        partial_rotary_factor=text.number("partial_rotary_factor", default=1.0),
    )
    spec = rotary_spec(text, block)
    if text.section("rope_parameters").section(SLIDING) and differences(
        spec, layout.specs[SLIDING]
    ):
        text.refuse(KEY, f"differs from rope_parameters.{SLIDING}. Remove one of them.")
        return layout
    return replace(layout, specs={**layout.specs, SLIDING: spec})


laguna = TextModel(
    hidden_size=2048,
    heads=48,
    layers=40,
    max_position=131072,
    head_dim=128,
    fraction=1.0,
    layer_types={
        SLIDING: LayerRope(base=10_000, base_key=None),
        "full_attention": LayerRope(base=500_000, fraction=0.5, scaled=True),
    },
    pattern=LayerPattern(usual="full_attention"),
    finish=_with_sliding_block,
    attention=Attention(norm="rms"),
)

NAMES = Names(laguna, "laguna LagunaForCausalLM LagunaModel", verified="run")
