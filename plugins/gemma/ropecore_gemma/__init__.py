"""Gemma 1 to 4, and the models that are built on them."""

from .gemma3 import gemma3, gemma3n, t5gemma2

# Programs and entry points that were written for version 0.1 find these here.
__all__ = ["gemma3", "gemma3n", "t5gemma2"]

REPLACES = ["ropecore-table", "ropecore-wrappers"]
