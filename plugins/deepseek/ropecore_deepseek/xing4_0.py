"""Xing 4.0."""

from ropecore import Config, Names, RopeLayout, hookimpl, text_config

from .served import ServedLatent, with_indexer

LATENT = ServedLatent(layers=40, max_position=262144, pairing=None)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    layout = LATENT.rope_config(config)
    attention = layout.specs["default"]
    return with_indexer(text_config(config), layout, attention) if attention else layout


NAMES = Names(__name__, "xing4_0 Xing4_0ForCausalLM", verified="run")
