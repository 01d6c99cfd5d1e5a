"""GPT-J, whose code has the base written into it."""

from ropecore import Attention, Names, TextModel

gptj = TextModel(
    hidden_size=4096,
    heads=16,
    layers=28,
    max_position=2048,
    head_dim="derived",
    pairing="adjacent",
    rotary_dim=64,
    reads_base=False,
    reads_block=False,
    attention=Attention(),
)

NAMES = Names(
    gptj,
    "gptj GPTJForCausalLM GPTJForQuestionAnswering GPTJForSequenceClassification GPTJModel",
    verified="run",
)
