"""Flint. Only sliding layers rotate, so none does if `sliding_window` is null."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _has_window(config: Config) -> bool:
    return config.get("sliding_window", True) is not None


flint = TextModel(
    hidden_size=2048,
    heads=32,
    layers=49,
    max_position=262144,
    head_dim=128,
    layer_types={"sliding_attention": _has_window, "full_attention": False},
    pattern=LayerPattern(usual="sliding_attention", period=4, phase=1, at=[0, -1]),
    attention=Attention(norm="rms"),
)

NAMES = Names(flint, "flint FlintForCausalLM FlintModel", verified="run")
