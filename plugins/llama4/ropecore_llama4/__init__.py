"""Llama 4 and SmolLM3, which leave every fourth layer without a rotation."""

from typing import Literal

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config


class NoRopeLayers:
    def __init__(self, pairing: Literal["half", "adjacent"], **defaults: float) -> None:
        self.pairing = pairing
        self.defaults = defaults

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Despite its name, `no_rope_layers` holds 1 for each layer that does rotate."""
        text = text_config(config).with_defaults(**self.defaults)
        rotates = text.integers("no_rope_layers", default=None, maximum=1)
        if not rotates:
            interval = text.integer("no_rope_layer_interval", default=4)
            rotates = tuple((i + 1) % interval for i in range(layer_count(text) or 0))
        spec = rotary_spec(text, pairing=self.pairing, partial=False)
        layers = ["default" if flag else None for flag in rotates]
        return RopeLayout.per_layer(text, layers, {"default": spec}, "no_rope_layers")


llama4 = NoRopeLayers(
    "adjacent",
    rope_theta=500_000.0,
    head_dim=128,
    hidden_size=5120,
    num_attention_heads=40,
    num_hidden_layers=48,
    max_position_embeddings=131072,
)
smollm3 = NoRopeLayers(
    "half",
    rope_theta=2_000_000.0,
    hidden_size=2048,
    num_attention_heads=16,
    num_hidden_layers=36,
    max_position_embeddings=32768,
)


NAMES = [
    Names(
        llama4,
        "llama4 llama4_text Llama4TextModel Llama4ForCausalLM Llama4ForConditionalGeneration",
        verified="run",
    ),
    Names(
        smollm3,
        "smollm3 SmolLM3Model SmolLM3ForCausalLM SmolLM3ForSequenceClassification",
        "SmolLM3ForTokenClassification SmolLM3ForQuestionAnswering",
        verified="run",
    ),
]
