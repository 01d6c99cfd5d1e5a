"""Xing 4.0."""

from ropecore import Config, Names, RopeLayout, hookimpl, text_config

from .served import ServedLatent, with_indexer

LATENT = ServedLatent(layers=40, max_position=262144, pairing=None)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = LATENT.with_sizes(text_config(config))
    attention = LATENT.attention(text)
    return with_indexer(
        text, RopeLayout.uniform(attention, LATENT.attention_count(text)), attention
    )


NAMES = Names(__name__, "xing4_0 Xing4_0ForCausalLM", verified="run")
