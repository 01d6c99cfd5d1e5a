"""Lara Mini. Only its sliding layers rotate."""

from ropecore import Attention, LayerPattern, Names, TextModel

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
lara_mini = TextModel(
    hidden_size=1024,
    heads=16,
    layers=34,
    max_position=131072,
    head_dim=128,
    layer_types={SLIDING: True, FULL: False, LINEAR: False},
    pattern=LayerPattern(usual=(LINEAR, SLIDING, LINEAR, FULL, SLIDING)),
    attention=Attention(norm="rms"),
)

NAMES = Names(lara_mini, "lara_mini LaraMiniForCausalLM LaraMiniModel", verified="run")
