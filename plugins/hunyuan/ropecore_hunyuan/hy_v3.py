"""HY-V3."""

from ropecore import Attention, Names, TextModel

hy_v3 = TextModel(
    hidden_size=4096,
    heads=64,
    layers=80,
    max_position=131072,
    head_dim=128,
    base=11_158_840.0,
    attention=Attention(norm="rms", eps=1e-5, assumes={"qk_norm": True, "use_qk_norm": True}),
)

NAMES = Names(hy_v3, "hy_v3 HYV3ForCausalLM HYV3Model", verified="run")
