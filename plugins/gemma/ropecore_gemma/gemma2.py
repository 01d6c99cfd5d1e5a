"""Gemma 2."""

from ropecore import Attention, Config, Names, TextModel


def by_scalar(text: Config) -> float:
    """The softmax scale follows a key of its own, which need not be the head size."""
    return float(text.number("query_pre_attn_scalar", default=256) ** -0.5)


gemma2 = TextModel(
    hidden_size=2304,
    heads=8,
    layers=26,
    max_position=8192,
    head_dim=256,
    attention=Attention(scale=by_scalar),
)

NAMES = Names(
    gemma2,
    "gemma2 Gemma2ForCausalLM Gemma2ForSequenceClassification Gemma2ForTokenClassification",
    "Gemma2Model",
    verified="run",
)
