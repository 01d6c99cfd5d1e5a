"""Solar Open."""

from ropecore import Attention, Names, TextModel

solar_open = TextModel(
    hidden_size=4096,
    heads=64,
    layers=48,
    max_position=131072,
    head_dim=128,
    base=1e6,
    fraction=1.0,
    attention=Attention(),
)

NAMES = Names(solar_open, "solar_open SolarOpenForCausalLM SolarOpenModel", verified="run")
