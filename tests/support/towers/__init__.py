"""transformers' vision towers, run to see how each layer rotates. Vectors and tests share them."""

from support.towers.catalog import TOWERS

__all__ = ["TOWERS"]
