"""Falcon. With `alibi`, no layer rotates."""

from ropecore import Attention, Names, TextModel

falcon = TextModel(
    hidden_size=4544,
    heads=71,
    layers=32,
    max_position=2048,
    head_dim="derived",
    spellings={"hidden_size": "n_embed"},
    rotates=lambda config: not config.flag("alibi", default=False),
    attention=Attention(),
)

NAMES = Names(
    falcon,
    "falcon FalconForCausalLM FalconForQuestionAnswering FalconForSequenceClassification",
    "FalconForTokenClassification FalconModel",
    verified="run",
)
