"""Makes one loaded transformers model take its rotation and its positions from ropecore."""

from ropecore_hosts.transformers.packing import PackingCollator
from ropecore_hosts.transformers.patching import describe, patch, restore, unpatch

__all__ = ["PackingCollator", "describe", "patch", "restore", "unpatch"]
