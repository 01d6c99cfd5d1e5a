"""GLM-5."""

from ropecore import Attention, Indexer, LatentModel, Names

glm_moe_dsa = LatentModel(
    layers=78,
    max_position=202752,
    indexer=Indexer(pairing="adjacent"),
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=192),
)

NAMES = Names(glm_moe_dsa, "glm_moe_dsa GlmMoeDsaModel GlmMoeDsaForCausalLM", verified="run")
