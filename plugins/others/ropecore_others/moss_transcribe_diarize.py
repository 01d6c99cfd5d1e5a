"""MOSS-Transcribe-Diarize."""

from ropecore import Names, Wrapper

moss_transcribe_diarize = Wrapper(
    language_model="qwen3",
    absent={
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 28,
        "max_position_embeddings": 131072,
        "rope_theta": 1e6,
    },
)

NAMES = Names(
    moss_transcribe_diarize,
    "moss_transcribe_diarize MossTranscribeDiarizeForConditionalGeneration",
    "MossTranscribeDiarizeModel",
    verified="run",
)
