"""GPT-NeoX, which rotates a quarter of each head."""

from ropecore import Attention, Names, TextModel

gpt_neox = TextModel(
    hidden_size=6144,
    heads=64,
    layers=44,
    max_position=2048,
    head_dim="derived",
    fraction=0.25,
    spellings={"rope_theta": "rotary_emb_base"},
    attention=Attention(),
)

NAMES = Names(
    gpt_neox,
    "gpt_neox GPTNeoXForCausalLM GPTNeoXForQuestionAnswering GPTNeoXForSequenceClassification",
    "GPTNeoXForTokenClassification GPTNeoXModel",
    verified="run",
)
