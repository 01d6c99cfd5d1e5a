"""Moshi. The layers are the main decoder's."""

from ropecore import Attention, Names, TextModel

moshi = TextModel(hidden_size=4096, heads=32, layers=32, max_position=3000, attention=Attention())

NAMES = Names(
    moshi, "moshi MoshiForCausalLM MoshiForConditionalGeneration MoshiModel", verified="run"
)
