"""Phi-3-small, whose remote code has its own name for the base."""

from ropecore import Attention, Config, Names, TextModel, head_size


def _refuse_position_scale(config: Config) -> Config:
    if (scale := config.number("rope_position_scale", default=None)) not in (None, 1):
        raise config.error(
            "rope_position_scale",
            f"is {scale:g}; only 1 is supported. Say what is meant in rope_scaling, with a "
            "linear factor.",
        )
    return config


def _scale(config: Config) -> float:
    """Under muP it falls with the head size, and not with its root."""
    if config.flag("mup_use_scaling"):
        return config.number("mup_attn_multiplier") / head_size(config)
    return float(head_size(config) ** -0.5)


phi3small = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=8192,
    head_dim="derived",
    base=1_000_000.0,
    spellings={"rope_theta": "rope_embedding_base"},
    prepare=_refuse_position_scale,
    attention=Attention(scale=_scale),
)

NAMES = Names(phi3small, "phi3small Phi3SmallForCausalLM", verified="read")
