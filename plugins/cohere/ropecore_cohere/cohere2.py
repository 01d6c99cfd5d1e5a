"""Cohere 2. Only sliding layers rotate, so none does if `sliding_window` is null."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def has_window(config: Config) -> bool:
    """An absent `sliding_window` is the family's default. Only a null turns it off."""
    return config.get("sliding_window", True) is not None


def check_embedding_type(config: Config) -> Config:
    """Released configs name their adjacent pairs "rope_gptj". The model reads no such key."""
    if config.get("position_embedding_type") not in (None, "rope_gptj", "rope"):
        config.refuse(
            "position_embedding_type", "must be 'rope_gptj': adjacent pairs always rotate here."
        )
    return config


cohere2 = TextModel(
    hidden_size=8192,
    heads=64,
    layers=40,
    max_position=8192,
    pairing="adjacent",
    layer_types={"sliding_attention": has_window, "full_attention": False},
    pattern=LayerPattern(usual="sliding_attention", period=4, period_key="sliding_window_pattern"),
    prepare=check_embedding_type,
    attention=Attention(),
)

NAMES = Names(cohere2, "cohere2 Cohere2ForCausalLM Cohere2Model", verified="run")
