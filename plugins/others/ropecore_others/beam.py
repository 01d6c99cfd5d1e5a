"""Beam. A layer type with a null block has no rotary: by default, full attention."""

from ropecore import LayerPattern, LayerRope, Names, TextModel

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
)

NAMES = Names(beam, "beam BeamForCausalLM BeamForTokenClassification BeamModel", verified="run")
