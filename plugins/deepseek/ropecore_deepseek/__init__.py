"""DeepSeek, and the other models that have its latent attention."""

from .axk1 import axk1
from .axk2 import axk2
from .glm4_moe_lite import glm4_moe_lite
from .glm_moe_dsa import glm_moe_dsa
from .hy_v4 import hy_v4
from .longcat_flash import longcat_flash
from .minicpm3 import minicpm3
from .mistral4 import mistral4
from .sarvam_mla import sarvam_mla
from .v2 import deepseek_v2
from .v3 import deepseek_v3
from .v32 import deepseek_v32
from .youtu import youtu

# Programs and entry points that were written for version 0.1 find these here.
__all__ = [
    "axk1",
    "axk2",
    "deepseek_v2",
    "deepseek_v3",
    "deepseek_v32",
    "glm4_moe_lite",
    "glm_moe_dsa",
    "hy_v4",
    "longcat_flash",
    "minicpm3",
    "mistral4",
    "sarvam_mla",
    "youtu",
]

REPLACES = ["ropecore-table", "ropecore-wrappers"]
