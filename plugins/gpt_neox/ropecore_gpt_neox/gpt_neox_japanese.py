"""GPT-NeoX-Japanese."""

from ropecore import Attention, Names, TextModel

gpt_neox_japanese = TextModel(
    hidden_size=2560,
    heads=32,
    layers=32,
    max_position=2048,
    head_dim="derived",
    fraction=1.0,
    spellings={"rope_theta": "rotary_emb_base"},
    attention=Attention(),
)

NAMES = Names(
    gpt_neox_japanese,
    "gpt_neox_japanese GPTNeoXJapaneseForCausalLM GPTNeoXJapaneseModel",
    verified="run",
)
