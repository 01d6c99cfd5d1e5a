"""CodeGen, whose code has the base written into it."""

from ropecore import Attention, Names, TextModel

codegen = TextModel(
    hidden_size=4096,
    heads=16,
    layers=28,
    max_position=2048,
    head_dim="derived",
    pairing="adjacent",
    rotary_dim=64,
    reads_base=False,
    reads_block=False,
    attention=Attention(),
)

NAMES = Names(codegen, "codegen CodeGenForCausalLM CodeGenModel", verified="run")
