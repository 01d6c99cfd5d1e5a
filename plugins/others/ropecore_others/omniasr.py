"""Omnilingual ASR."""

from ropecore import Names, Wrapper

omniasr = Wrapper(
    language_model="llama",
    absent={
        "hidden_size": 4096,
        "num_attention_heads": 8,
        "num_hidden_layers": 12,
        "max_position_embeddings": 8192,
    },
)

NAMES = Names(omniasr, "omniasr OmniASRForConditionalGeneration OmniASRModel", verified="run")
