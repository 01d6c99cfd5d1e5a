"""Kolibri 1 and 1.1. Sliding layers rotate, and in Kolibri 1 all do if `sliding_window` is null."""

from dataclasses import replace

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _no_window(config: Config) -> bool:
    """An absent `sliding_window` is the family's default. Only a null turns it off."""
    return config.get("sliding_window", True) is None


kolibri1 = TextModel(
    hidden_size=2560,
    heads=48,
    layers=50,
    max_position=262144,
    head_dim=128,
    layer_types={"sliding_attention": True, "full_attention": _no_window},
    pattern=LayerPattern(usual="sliding_attention", period=5),
    attention=Attention(norm="rms"),
)
kolibri1_1 = replace(
    kolibri1,
    layer_types={"sliding_attention": True, "indexed_attention": False},
    pattern=LayerPattern(usual="sliding_attention", special="indexed_attention", period=5),
    attention={
        "sliding_attention": Attention(norm="rms"),
        "indexed_attention": "its indexed layers round k and v to NVFP4.",
    },
)

NAMES = [
    Names(kolibri1, "kolibri1 Kolibri1ForCausalLM Kolibri1Model", verified="run"),
    Names(kolibri1_1, "kolibri1_1 Kolibri1_1ForCausalLM Kolibri1_1Model", verified="run"),
]
