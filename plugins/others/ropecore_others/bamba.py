"""Bamba. Only its attention layers rotate."""

from collections.abc import Sequence

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _half_head(config: Config) -> Config:
    """Only the rope block can change the rotated share of the head."""
    key = "partial_rotary_factor"
    if (written := config.number(key, default=None)) not in (None, 0.5):
        used = "this model's code uses 0.5. Put it in rope_parameters."
        config.refuse(key, f"is {written:g}, and would be ignored: {used}")
    return config.with_values(partial_rotary_factor=None)


def _attention_layers(config: Config, count: int) -> Sequence[int]:
    return config.integers("attn_layer_indices", default=())


bamba = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=262144,
    fraction=0.5,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(usual="linear_attention", at=_attention_layers, keys=()),
    prepare=_half_head,
    attention=Attention(),
)

NAMES = Names(bamba, "bamba BambaForCausalLM BambaModel", verified="run")
