"""Ergo. A layer type with a null block has no rotary: by default, full attention."""

from dataclasses import replace

from ropecore import Attention, LayerPattern, LayerRope, Names, TextModel

NORMED = Attention(norm="rms", eps=1e-12)

ergo = TextModel(
    hidden_size=8192,
    heads=64,
    layers=64,
    max_position=524288,
    pairing="adjacent",
    layer_types={
        "sliding_attention": LayerRope(base=1_000_000, scaled=True, nope_if_null=True),
        "full_attention": LayerRope(base=1_000_000, nope_if_absent=True),
    },
    pattern=LayerPattern(
        usual="sliding_attention", period=4, period_key="global_attention_every_n_layers"
    ),
    attention={
        "sliding_attention": NORMED,
        "full_attention": replace(NORMED, multiplier=("global_attention_scale", 1.0)),
    },
)

NAMES = Names(ergo, "ergo ErgoModel ErgoForCausalLM", verified="run")
