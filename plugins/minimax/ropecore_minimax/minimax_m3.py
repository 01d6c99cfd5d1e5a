"""MiniMax-M3 without its vision tower, in its original config.

SGLang reads the rotated width from `rotary_dim`, and vLLM from `partial_rotary_factor`. Either
will do here, and both must agree.
"""

from dataclasses import replace

from ropecore import Attention, Config, Names, head_size, rope_block

from .minimax_m3_vl import minimax_m3_vl_text


def _with_width(text: Config) -> Config:
    if "head_dim" not in text:
        text.refuse("head_dim", "is missing, and the engines' defaults differ. Add it.")
    if "partial_rotary_factor" in rope_block(text):
        return text
    if not (width := text.integer("rotary_dim", default=None)):
        text.refuse("rotary_dim", "is missing, and the engines' defaults differ. Add it.")
    return text.with_values(partial_rotary_factor=(width or head_size(text)) / head_size(text))


def _step(text: Config, layer: int) -> Attention | str:
    """SGLang reads these keys. vLLM has the released model's values written in."""
    if text.string("qk_norm_type") == "per_head" and text.flag("use_gemma_norm"):
        return Attention(norm="rms", weight_offset=1, eps=None)
    return "the engines differ unless qk_norm_type is 'per_head' and use_gemma_norm is true."


minimax_m3 = replace(minimax_m3_vl_text, base="required", prepare=_with_width, attention=_step)

NAMES = Names(minimax_m3, "minimax_m3 MiniMaxM3SparseForCausalLM", verified="run")
