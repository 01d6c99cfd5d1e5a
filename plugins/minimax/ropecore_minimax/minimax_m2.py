"""MiniMax-M2."""

from ropecore import Attention, Config, Names, TextModel, head_size


def _width_as_fraction(config: Config) -> Config:
    """`rotary_dim` gives the width unless `partial_rotary_factor` does."""
    parts = (config, config.section("rope_parameters"), config.section("rope_scaling"))
    width = config.integer("rotary_dim", default=None, maximum=head_size(config))
    if width is None or any(part.get("partial_rotary_factor") is not None for part in parts):
        return config
    return config.with_values(partial_rotary_factor=width / head_size(config))


minimax_m2 = TextModel(
    hidden_size=3072,
    heads=48,
    layers=62,
    max_position=196608,
    head_dim=128,
    base=5e6,
    fraction=1.0,
    prepare=_width_as_fraction,
    attention=Attention(
        norm="rms",
        across_heads=True,
        kv_heads=8,
        assumes={"use_qk_norm": True, "qk_norm_type": "per_layer"},
    ),
)

NAMES = Names(minimax_m2, "minimax_m2 MiniMaxM2ForCausalLM MiniMaxM2Model", verified="run")
