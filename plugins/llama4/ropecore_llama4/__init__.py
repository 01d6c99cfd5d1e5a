"""Llama 4 and SmolLM3, in which every fourth layer has no rotary."""

from .llama4 import llama4
from .smollm3 import smollm3

# Programs and entry points that were written for version 0.1 find these here.
__all__ = ["llama4", "smollm3"]
