"""MiMo-7B."""

from ropecore import Attention, Names, TextModel

mimo = TextModel(
    base="required", attention=Attention(norm="rms", switch=("qk_norm", False), eps=None)
)

NAMES = Names(mimo, "mimo MiMoForCausalLM", verified="run")
