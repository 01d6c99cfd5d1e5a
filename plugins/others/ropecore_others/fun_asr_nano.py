"""Fun-ASR-Nano."""

from ropecore import Names, Wrapper

fun_asr_nano = Wrapper(
    language_model="qwen3",
    absent={
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 28,
        "max_position_embeddings": 40960,
    },
)

NAMES = Names(
    fun_asr_nano, "fun_asr_nano FunAsrNanoForConditionalGeneration FunAsrNanoModel", verified="run"
)
