"""GLM-ASR."""

from ropecore import Names, Wrapper

glmasr = Wrapper(
    language_model="llama",
    defaults={
        "hidden_size": 2048,
        "num_attention_heads": 16,
        "num_hidden_layers": 28,
        "max_position_embeddings": 8192,
    },
)

NAMES = Names(glmasr, "glmasr GlmAsrForConditionalGeneration GlmAsrModel", verified="run")
