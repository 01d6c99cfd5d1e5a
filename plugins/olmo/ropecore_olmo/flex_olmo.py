"""FlexOlmo."""

from ropecore import Attention, Names, TextModel

flex_olmo = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=4096,
    base=500_000.0,
    attention=Attention(norm="rms", across_heads=True),
)

NAMES = Names(flex_olmo, "flex_olmo FlexOlmoForCausalLM FlexOlmoModel", verified="run")
