"""ChatGLM, GLM-4, GLM-4.5 and GLM-ASR."""

from .glm import glm
from .glm4_moe import glm4_moe

# Programs and entry points that were written for version 0.1 find these here.
__all__ = ["glm", "glm4_moe"]

REPLACES = ["ropecore-wrappers"]
