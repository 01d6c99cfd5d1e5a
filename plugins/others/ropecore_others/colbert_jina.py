"""Jina ColBERT 2: an XLM-RoBERTa that may have rotary embeddings in place of learned ones."""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, TextModel, hookimpl


def _rotates(text: Config) -> bool:
    return text.string("position_embedding_type", default="rotary") == "rotary"


MODEL = TextModel(head_dim="derived", rotates=_rotates)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    width = config.integer("rotary_emb_dim", default=None)
    return replace(MODEL, rotary_dim=width).rope_config(
        config.with_values(rotary_dim=width) if width else config
    )


NAMES = Names(__name__, "ColBERTJinaRobertaModel", verified="run")
