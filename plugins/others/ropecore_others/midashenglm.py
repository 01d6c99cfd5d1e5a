"""MiDashengLM. Its configs have Qwen2.5-Omni's sections, but audio and text count on one axis."""

from ropecore import Attention, Names, TextModel

midashenglm = TextModel(
    hidden_size=3584,
    heads=28,
    layers=28,
    max_position=32768,
    base=1e6,
    ignored=["mrope_section"],
    attention=Attention(),
)

NAMES = Names(midashenglm, "midashenglm MiDashengLMModel", verified="run")
