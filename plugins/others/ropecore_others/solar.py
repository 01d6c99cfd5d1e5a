"""Solar Pro."""

from ropecore import Names, TextModel

solar = TextModel()

NAMES = Names(solar, "solar SolarForCausalLM", verified="run")
