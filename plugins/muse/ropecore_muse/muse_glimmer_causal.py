"""Muse Glimmer's language model alone. Two formats share its name, and they differ in pairing.

transformers' config, which vLLM reads, describes half pairs. SGLang's own is flat, has
`no_rope_layers`, and describes weights that have not been permuted.
"""

from ropecore import Config, Names, RopeLayout, TextModel, hookimpl

from .muse_glimmer import muse_glimmer

KEY = "no_rope_layers"
FLAT = TextModel(
    hidden_size=6656,
    heads=32,
    layers=52,
    max_position=16384,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    pairing_flags={"rope_is_neox_style": "half"},
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.get(KEY) is None:
        return muse_glimmer.rope_config(config)
    config.ignore("model_type")  # Both formats have the same one.
    # Despite its name, the list holds 1 for each layer that does rotate.
    layers = ["default" if rotates else None for rotates in config.integers(KEY, maximum=1)]
    return RopeLayout.per_layer(FLAT.text(config), layers, FLAT.rope_config(config).specs, KEY)


NAMES = Names(__name__, "MuseGlimmerForCausalLM", verified="run")
