"""GLM-4 and GLM-4.5, as transformers saves them. The remote-code configs are in `chatglm`."""

from typing import Literal

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config


class Glm:
    def __init__(self, pairing: Literal["half", "adjacent"], **defaults: int) -> None:
        self.pairing = pairing
        self.defaults = defaults

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The first half of each head rotates, with the frequencies of a head of that width."""
        config = text_config(config).with_defaults(
            partial_rotary_factor=0.5,
            hidden_size=4096,
            max_position_embeddings=131072,
            **self.defaults,
        )
        return RopeLayout.uniform(rotary_spec(config, pairing=self.pairing), layer_count(config))


glm = Glm("adjacent", head_dim=128, num_attention_heads=32, num_hidden_layers=40)
glm4_moe = Glm("half", num_attention_heads=96, num_hidden_layers=46)


NAMES = [
    Names(
        glm,
        "glm glm4 GlmModel GlmForCausalLM GlmForSequenceClassification GlmForTokenClassification",
        "Glm4Model Glm4ForCausalLM Glm4ForSequenceClassification Glm4ForTokenClassification",
        verified="run",
    ),
    Names(glm4_moe, "glm4_moe Glm4MoeModel Glm4MoeForCausalLM", verified="run"),
]
