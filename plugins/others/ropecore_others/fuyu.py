"""Fuyu."""

from ropecore import Names, Wrapper

fuyu = Wrapper(language_model="persimmon")

NAMES = Names(fuyu, "fuyu FuyuForCausalLM FuyuModel", verified="run")
