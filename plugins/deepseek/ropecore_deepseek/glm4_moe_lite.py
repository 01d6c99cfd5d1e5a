"""GLM-4 MoE Lite."""

from ropecore import Names

from .latent import Latent

glm4_moe_lite = Latent(layers=47, max_position=202752, pairing=None)

NAMES = Names(
    glm4_moe_lite, "glm4_moe_lite Glm4MoeLiteModel Glm4MoeLiteForCausalLM", verified="run"
)
