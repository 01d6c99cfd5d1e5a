"""Solar Pro."""

from ropecore import Attention, Names, TextModel

solar = TextModel(base="required", attention=Attention())

NAMES = Names(solar, "solar SolarForCausalLM", verified="run")
