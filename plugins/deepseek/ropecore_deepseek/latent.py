"""What DeepSeek V2, V3 and V3.2 share."""

from ropecore import Attention, Config, LatentModel, RopeLayout, TextModel, hookimpl

SIZES = ("qk_rope_head_dim", "qk_nope_head_dim")
ORDINARY = TextModel(hidden_size=4096, heads=32, attention=Attention())


class DeepSeek(LatentModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Small models have ordinary attention, and say so in either of two ways."""
        text = self.text(config)
        sizes = [text.integer(key, minimum=0) for key in SIZES if text.get(key) is not None]
        if text.flag("use_mla", default=None) is False or sizes == [0, 0]:
            return ORDINARY.rope_config(text)
        return super().rope_config(config)


# The engines call YaRN by a name of its own here, and read a query scale for Mistral Large 3.
LATENT = DeepSeek(
    layers=61,
    max_position=4096,
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)
