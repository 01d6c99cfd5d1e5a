"""Mistral 3, with vision."""

from ropecore import Names, Wrapper

mistral3 = Wrapper(
    language_model="mistral",
    absent={
        "hidden_size": 5120,
        "num_attention_heads": 32,
        "num_hidden_layers": 40,
        "head_dim": 128,
        "rope_theta": 1e9,
    },
)

NAMES = [
    Names(mistral3, "mistral3 Mistral3ForConditionalGeneration Mistral3Model", verified="run"),
    Names(mistral3, "Mistral3ForSequenceClassification"),
]
