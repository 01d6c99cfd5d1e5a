"""GLM-4 MoE Lite."""

from ropecore import Attention, LatentModel, Names

glm4_moe_lite = LatentModel(
    layers=47,
    max_position=202752,
    pairing=None,
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=192),
)

NAMES = Names(
    glm4_moe_lite, "glm4_moe_lite Glm4MoeLiteModel Glm4MoeLiteForCausalLM", verified="run"
)
