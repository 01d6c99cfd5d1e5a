"""Idefics 2."""

from ropecore import Names, Wrapper

idefics2 = Wrapper(
    language_model="mistral",
    absent={
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_hidden_layers": 32,
        "max_position_embeddings": 32768,
    },
)

NAMES = Names(idefics2, "idefics2 Idefics2ForConditionalGeneration Idefics2Model", verified="run")
