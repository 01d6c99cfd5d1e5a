"""Beam. A layer type with a null block has no rotary: by default, full attention."""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    LayerRope,
    Names,
    QueryScale,
    RopeLayout,
    TextModel,
)


def _with_query_scales(text: Config, layout: RopeLayout) -> RopeLayout:
    """Layers without rotary scale their queries, by numbers that are written into the model."""
    unrotated = [name for name, spec in layout.specs.items() if spec is None]
    scale = QueryScale("power", 2048, 0.1, offset=1)
    return replace(layout, query_scales=dict.fromkeys(unrotated, scale))


beam = TextModel(
    hidden_size=5120,
    heads=48,
    layers=52,
    max_position=8192,
    head_dim=128,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, scaled=True, nope_if_null=True),
        "full_attention": LayerRope(base=10_000, nope_if_absent=True),
    },
    pattern=LayerPattern(usual="sliding_attention", period=6, at=[-1]),
    finish=_with_query_scales,
    attention=Attention(norm="rms"),
)

NAMES = Names(beam, "beam BeamForCausalLM BeamForTokenClassification BeamModel", verified="run")
