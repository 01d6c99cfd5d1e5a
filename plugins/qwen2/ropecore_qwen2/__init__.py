"""Qwen1.5, Qwen2 and Qwen2.5, dense and MoE, and Qwen2-Audio."""

from .qwen2 import qwen2
from .qwen2_moe import qwen2_moe

# Programs and entry points that were written for version 0.1 find these here.
__all__ = ["qwen2", "qwen2_moe"]

REPLACES = ["ropecore-wrappers"]
