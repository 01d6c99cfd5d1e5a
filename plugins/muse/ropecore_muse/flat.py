"""SGLang's own config of Muse Glimmer, with or without vision.

It is flat, has `no_rope_layers`, and describes weights that have not been permuted.
"""

from ropecore import Config, RopeLayout, TextModel

KEY = "no_rope_layers"
MODEL = TextModel(
    hidden_size=6656,
    heads=32,
    layers=52,
    max_position=16384,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    pairing_flags={"rope_is_neox_style": "half"},
)


def is_flat(config: Config) -> bool:
    return "text_config" not in config and config.get(KEY) is not None


def flat_layout(config: Config) -> RopeLayout:
    # Despite its name, the list holds 1 for each layer that does rotate.
    layers = ["default" if rotates else None for rotates in config.integers(KEY, maximum=1)]
    return RopeLayout.per_layer(MODEL.text(config), layers, MODEL.rope_config(config).specs, KEY)
