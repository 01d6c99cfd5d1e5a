"""Qwen3-ASR, as it was released and as transformers saves it."""

from ropecore import Config, Names, RopeLayout, Wrapper, hookimpl, text_config

_THINKER = Wrapper(
    language_model="qwen3",
    aliases=["qwen3_asr_text"],
    absent={"num_hidden_layers": 28, "max_position_embeddings": 65536},
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The released configs have M-RoPE sections, but audio and text count alike on all axes."""
    thinker = text_config(config, "thinker_config")
    for name in ("rope_parameters", "rope_scaling"):
        block = text_config(thinker).section(name)
        block.ignore("mrope_section", "mrope_interleaved", "interleaved")
    return _THINKER.rope_config(thinker)


NAMES = [
    Names(
        __name__,
        "qwen3_asr Qwen3ASRForConditionalGeneration Qwen3ASRForTokenClassification Qwen3ASRModel",
        verified="run",
    ),
    Names(
        __name__,
        "Qwen3ASRForcedAlignerForTokenClassification Qwen3ASRRealtimeGeneration",
        verified="run",
    ),
]
