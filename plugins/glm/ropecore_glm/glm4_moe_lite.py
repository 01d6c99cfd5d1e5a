"""GLM-4 MoE Lite."""

from ropecore import Attention, Config, LatentModel, Names


class Glm4MoeLite(LatentModel):
    def text(self, config: Config) -> Config:
        text = super().text(config)
        if text.get("head_dim") is None:
            return text
        # Its config class takes the second key for another name of the first.
        return text.with_values(qk_rope_head_dim=text.integer("qk_rope_head_dim", "head_dim"))


glm4_moe_lite = Glm4MoeLite(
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
