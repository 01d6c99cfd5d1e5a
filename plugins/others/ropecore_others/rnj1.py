"""Rnj-1. Its config is shaped as Gemma 3's, but a flat rope block is for every layer."""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
)

TYPES = ("full_attention", "chunked_attention", "sliding_attention")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    config.ignore("model_type")  # Checkpoints have Gemma 3's.
    return RopeLayout.per_layer(text, text.strings("layer_types"), dict.fromkeys(TYPES, _spec))


def _spec(text: Config, layer_type: str) -> RotarySpec:
    return rotary_spec(text, rope_block(text, layer_type), head_dim=text.integer("head_dim"))


NAMES = Names(__name__, "Rnj1ForCausalLM", verified="run")
