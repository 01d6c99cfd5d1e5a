"""Makes one loaded transformers model take its rotation and its positions from ropecore."""

from ropecore.integrations.transformers.patching import patch, unpatch

__all__ = ["patch", "unpatch"]
