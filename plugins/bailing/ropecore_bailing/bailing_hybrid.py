"""Ling's hybrid models. The last layer of each group has latent attention, and only it rotates."""

from ropecore import Attention, Config, LatentModel, LayerPattern, Names, text_config


class Hybrid(LatentModel):
    def text(self, config: Config) -> Config:
        text = text_config(config)
        keys = ("max_position_embeddings", "model_max_length")
        length = text.integer(*keys, default=self.max_position)
        return super().text(text.with_values(max_position_embeddings=length))


bailing_hybrid = Hybrid(
    layers=42,
    max_position=262144,
    defaults={"rope_theta": 6_000_000.0},
    type_aliases={"deepseek_yarn": "yarn"},
    whole_head=128,  # the linear layers'
    pattern=LayerPattern(usual="linear_attention", period=6, period_key="layer_group_size"),
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)

NAMES = Names(
    bailing_hybrid, "bailing_hybrid BailingHybridModel BailingHybridForCausalLM", verified="run"
)
