"""Jina ColBERT 2: an XLM-RoBERTa that may have rotary embeddings in place of learned ones."""

from ropecore import Config, Names, TextModel, head_size


def _with_width(text: Config) -> Config:
    width = text.integer("rotary_emb_dim", default=None)
    return text.with_values(partial_rotary_factor=width / head_size(text)) if width else text


def _rotates(text: Config) -> bool:
    return text.string("position_embedding_type", default="rotary") == "rotary"


colbert_jina = TextModel(head_dim="derived", fraction=1.0, prepare=_with_width, rotates=_rotates)

NAMES = Names(colbert_jina, "ColBERTJinaRobertaModel", verified="run")
