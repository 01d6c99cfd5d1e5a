"""InternLM 3."""

from ropecore import Attention, Names, TextModel

internlm3 = TextModel(
    hidden_size=4096, heads=32, layers=48, max_position=32768, head_dim=128, attention=Attention()
)

NAMES = Names(internlm3, "internlm3 InternLM3ForCausalLM", verified="run")
