"""Jina ColBERT 2: an XLM-RoBERTa that may have rotary embeddings in place of learned ones."""

from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, TextModel, hookimpl, rope_block


def _rotates(text: Config) -> bool:
    return text.string("position_embedding_type", default="rotary") == "rotary"


MODEL = TextModel(head_dim="derived", base="required", rotates=_rotates, attention=Attention())


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if (block := rope_block(config)).string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, and this model's own code has none. Remove it.")
    width = config.integer("rotary_emb_dim", default=None)
    return replace(MODEL, rotary_dim=width).rope_config(
        config.with_values(rotary_dim=width) if width else config
    )


NAMES = Names(__name__, "ColBERTJinaRobertaModel", verified="run")
