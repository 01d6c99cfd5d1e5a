"""Baichuan 1 and 2. The 7B models rotate, and the 13B ones use ALiBi, under the same names."""

from ropecore import Attention, Config, Names, TextModel


def _with_length(text: Config) -> Config:
    return text.with_defaults(
        max_position_embeddings=text.integer("model_max_length", default=None)
    )


def _is_7b(text: Config) -> bool:
    """No key says which it is. SGLang, too, goes by the hidden size."""
    return text.integer("hidden_size") == 4096


baichuan = TextModel(
    head_dim="derived",
    reads_block=False,
    prepare=_with_length,
    rotates=_is_7b,
    attention=Attention(),
)

NAMES = Names(baichuan, "baichuan BaichuanForCausalLM", verified="run")
