"""BitNet."""

from ropecore import Attention, Names, TextModel

bitnet = TextModel(
    hidden_size=2560, heads=20, layers=30, max_position=2048, base=500_000.0, attention=Attention()
)

NAMES = Names(bitnet, "bitnet BitNetForCausalLM BitNetModel", verified="run")
