"""Muse Glimmer's language model alone, from transformers' config or from SGLang's flat one."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .flat import is_flat
from .muse_glimmer import muse_glimmer


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if is_flat(config):
        config.ignore("model_type")  # Both formats have the same one.
    return muse_glimmer.rope_config(config)


NAMES = Names(__name__, "MuseGlimmerForCausalLM", verified="run")
