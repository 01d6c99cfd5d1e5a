"""Ling's hybrid models, which mix latent attention with linear attention."""

from ropecore import Config, LayerPattern, Names, RopeLayout, hookimpl, text_config

from .latent import Latent

FULL, LINEAR = "full_attention", "linear_attention"
LATENT = Latent(layers=42, max_position=262144, whole_head=128)  # the linear layers' head
PATTERN = LayerPattern(usual=LINEAR, period=6, period_key="layer_group_size")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The last layer of each group has latent attention, and only that one rotates."""
    config = text_config(config)
    length = config.integer(
        "max_position_embeddings", "model_max_length", default=LATENT.max_position
    )
    config = config.with_values(max_position_embeddings=length).with_defaults(
        num_hidden_layers=LATENT.layers,
        qk_rope_head_dim=LATENT.rope_head_dim,
        rope_theta=6_000_000.0,
    )
    layers = PATTERN.types(config)
    return RopeLayout.per_layer(config, layers, {FULL: LATENT.attention(config), LINEAR: None})


NAMES = Names(
    __name__, "bailing_hybrid BailingHybridModel BailingHybridForCausalLM", verified="run"
)
