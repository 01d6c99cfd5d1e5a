"""SGLang's own config of Muse Glimmer, with or without vision.

It is flat, has `no_rope_layers`, and describes weights that have not been permuted.
"""

from ropecore import Attention, Config, RopeLayout, TextModel, head_size, with_attention

KEY = "no_rope_layers"
MODEL = TextModel(
    hidden_size=6656,
    heads=32,
    layers=52,
    max_position=16384,
    head_dim=128,
    base=500_000.0,
    reads_block=False,
    pairing="adjacent",
    pairing_flags={"rope_is_neox_style": "half"},
)


def is_flat(config: Config) -> bool:
    return "text_config" not in config and config.get(KEY) is not None


def flat_layout(config: Config) -> RopeLayout:
    # Despite its name, the list holds 1 for each layer that does rotate.
    layers = ["default" if rotates else None for rotates in config.integers(KEY, maximum=1)]
    text = MODEL.text(config)
    layout = RopeLayout.per_layer(text, layers, MODEL.rope_config(config).specs, KEY)
    return with_attention(text, layout, STEP)


def _scale(text: Config) -> float:
    """This `qk_scale_factor` is transformers' times the root of the head size."""
    return text.number("qk_scale_factor", default=43.7840518911) / head_size(text)


STEP = Attention(norm="rms", switch=("use_qk_norm", True), eps=1e-5, weights=None, scale=_scale)
