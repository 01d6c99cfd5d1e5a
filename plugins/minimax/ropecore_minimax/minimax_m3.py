"""MiniMax-M3 without its vision tower, in its original config.

SGLang reads the rotated width from `rotary_dim`, and vLLM from `partial_rotary_factor`. Either
will do here. If they disagree, the second is used, with a warning.
"""

from dataclasses import replace

from ropecore import Config, Names, head_size

from .minimax_m3_vl import minimax_m3_vl_text


def _with_width(text: Config) -> Config:
    width = text.integer("rotary_dim", default=None)
    return text.with_defaults(partial_rotary_factor=width / head_size(text)) if width else text


minimax_m3 = replace(minimax_m3_vl_text, prepare=_with_width)

NAMES = Names(minimax_m3, "minimax_m3 MiniMaxM3SparseForCausalLM", verified="run")
