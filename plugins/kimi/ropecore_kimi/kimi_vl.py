"""Kimi-VL."""

from ropecore import Config, Names, RopeLayout, Wrapper, hookimpl, text_config

MODEL = Wrapper(language_model="deepseek_v2", fixed=True)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    text.integer("num_hidden_layers")  # The engines' defaults differ.
    if not text.flag("use_mla", default=True):
        text.refuse("use_mla", "is false, but this model's own code always has latent attention.")
    return MODEL.rope_config(config)


NAMES = Names(__name__, "kimi_vl KimiVLForConditionalGeneration", verified="run")
