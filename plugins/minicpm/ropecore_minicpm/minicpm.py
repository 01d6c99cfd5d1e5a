"""MiniCPM 1, 2 and 4. vLLM derives the head size, where SGLang reads `head_dim`."""

from ropecore import Attention, Config, Names, TextModel, rope_block


def _with_length(text: Config) -> Config:
    """LongRoPE's magnitude follows the maximum position, whose default is in remote code."""
    if "long_factor" in rope_block(text):
        text.integer("max_position_embeddings")
    return text


minicpm = TextModel(prepare=_with_length, attention=Attention())

NAMES = Names(minicpm, "minicpm MiniCPMForCausalLM", verified="run")
