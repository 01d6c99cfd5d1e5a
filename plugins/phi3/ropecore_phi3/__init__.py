"""Phi-1 to Phi-4."""

from .phi3 import phi3, phi4_multimodal
from .phi3small import phi3small
from .phimoe import phimoe

# Programs and entry points that were written for version 0.1 find these here.
__all__ = ["phi3", "phi3small", "phi4_multimodal", "phimoe"]

REPLACES = ["ropecore-table"]
