"""Voxtral."""

from ropecore import Names, Wrapper

voxtral = Wrapper(
    language_model="llama",
    defaults={
        "hidden_size": 3072,
        "num_attention_heads": 32,
        "num_hidden_layers": 30,
        "max_position_embeddings": 131072,
        "head_dim": 128,
        "rope_theta": 1e8,
    },
)

NAMES = Names(voxtral, "voxtral VoxtralForConditionalGeneration VoxtralModel", verified="run")
