"""Mistral Large 3, from its `params.json` or from the config that an engine makes of that."""

from ropecore import (
    Attention,
    Config,
    LatentModel,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    nested_layout,
)


class MistralLarge3(LatentModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # The engines give it DeepSeek V3's.
        if "dim" in config:
            config.ignore("dim", "n_heads")  # The rotated head has a size of its own.
            return nested_layout(config.with_values(model_type="mistral_params"))
        return super().rope_config(config)

    def spec(self, text: Config, block: Config | None = None) -> RotarySpec:
        """`apply_scale: false` becomes an `attention_factor` of 1 in vLLM, and a flag in SGLang."""
        spec, block = super().spec(text, block), self.block(text)
        has_magnitude = block.flag("apply_yarn_scaling", default=True)
        if has_magnitude and block.number("attention_factor", default=None) != 1:
            return spec
        return spec.replace(softmax_factor=1.0)


mistral_large3 = MistralLarge3(
    layers=61,
    max_position=128_000,
    assumes_mscale=True,
    only_yarn=True,
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps=None, nope_head_dim=128),
)

NAMES = Names(mistral_large3, "MistralLarge3ForCausalLM", verified="run")
