"""GLM-5."""

from ropecore import Names

from .latent import Indexer, Latent

glm_moe_dsa = Latent(layers=78, max_position=202752, indexer=Indexer("adjacent"))

NAMES = Names(glm_moe_dsa, "glm_moe_dsa GlmMoeDsaModel GlmMoeDsaForCausalLM", verified="run")
